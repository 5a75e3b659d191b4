// Spends its time in a built-in function, and in the callback that the built-in calls.
function compare(a, b) {
    return a - b;
}

function sorter() {
    const numbers = [];
    for (let i = 0; i < 300; i++) numbers.push((i * 7919) % 1000);
    return numbers.sort(compare);
}

function serve() {
    for (let round = 0; ; round++) {
        if (round === 300) require("node:fs").writeFileSync("ready", "");
        sorter();
    }
}

serve();
