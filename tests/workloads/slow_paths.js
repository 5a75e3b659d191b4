// Of three inlined functions, only one allocates and only one needs a write barrier.
const kept = new Array(1 << 16).fill(null);

function make(i) {
    return { i, list: [i, i] };
}

function store(i, object) {
    kept[i & 0xffff] = object;
}

function count(i) {
    let sum = 0;
    for (let j = 0; j < (i & 3); j++) sum += j;
    return sum;
}

function top(i) {
    store(i, make(i));
    return count(i);
}

function round() {
    for (let i = 0; i < 1 << 16; i++) top(i);
}

for (let rounds = 0; ; rounds++) {
    if (rounds === 100) require("node:fs").writeSync(1, "ready\n");
    round();
}
