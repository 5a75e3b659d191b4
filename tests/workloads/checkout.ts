// Spends most of its time in a library, called by `priceBasket`. The rest goes to each other form of function.
import { quote } from "pricing";

interface Basket {
    items: number;
}

function priceBasket(basket: Basket): number {
    return quote(basket.items) + "größe 𝒳".length; // the library's call
}

const applyDiscount = async (items: number) => quote(items);

class Invoice {
    sum: number;
    constructor(items: number) {
        this.sum = quote(items);
    }
    #round(items: number) {
        return quote(items);
    }
    render(items: number) {
        return this.#round(items);
    }
}

const steps: ((items: number) => unknown)[] = [applyDiscount];
steps.push((items) => new Invoice(items).render(items)); // the arrow

export function serveRound() {
    let total = priceBasket({ items: 1e6 });
    for (const step of steps) total += step(1e5) ? 1 : 0;
    return total;
}

if (!process.env.AS_LIBRARY) {
    console.log("ready");
    setInterval(() => {
        for (let round = 0; round < 20; round++) serveRound();
    });
}
