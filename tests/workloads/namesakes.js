// Spends equal time in functions that V8 gives one name, or none.
function spin() {
    let sum = 0;
    for (let i = 0; i < 2e5; i++) sum = (Math.imul(sum, 31) + i) | 0;
    return sum;
}

const routes = [];
routes.push(() => spin()); // the arrow
routes.push(async function () { return spin(); }); // the expression
routes.push(() => spin(), () => spin()); // the pair

class Cart {
    render() { return spin(); } // the cart's
    sort(end = ")") { return spin(); } // the bracket
}
class List {
    render() { return spin(); } // the list's
    sort() { return spin(); }
}
routes.push(Cart.prototype.render, Cart.prototype.sort, List.prototype.render, List.prototype.sort);

require("node:fs").writeSync(1, "ready\n");
for (;;) for (const route of routes) route();
