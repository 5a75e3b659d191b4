// Keeps deoptimizing `top` during a call from the first of its two inlined functions.
// `node --allow-natives-syntax deoptimized.js [maglev]`
const native = (call) => new Function("f", `%${call}(f)`);
const [prepare, deoptimize, never] = [
    "PrepareFunctionForOptimization",
    "DeoptimizeFunction",
    "NeverOptimizeFunction",
].map(native);
const optimize = native(`Optimize${process.argv[2] ? "Maglev" : "Function"}OnNextCall`);

let spin;

// Code that runs with an inlined call, and is newer than `top`'s, shows that that was there.
function compileSpin(number) {
    const spin = new Function(`
        const step = (sum, i) => Math.imul(sum ^ ${number}, 31) ^ i;
        return function spin(times) {
            let sum = 0;
            for (let i = 0; i < times; i++) sum = step(sum, i);
            return sum;
        }`)();
    prepare(spin);
    for (let i = 0; i < 5; i++) spin(100);
    optimize(spin);
    spin(100);
    return spin;
}

function leaf() {
    if (spin) {
        spin(1e7);
        deoptimize(top);
        spin(1e7);
    }
    return 1;
}

function idle(value) {
    return value;
}

function first() {
    return leaf() + 1;
}

function second(times) {
    for (let i = 0; i < times; i++) idle(i);
    return idle(times) + 1;
}

function top() {
    return second(first());
}

[leaf, idle].forEach(never);
require("node:fs").writeSync(1, "ready\n");
for (let round = 0; ; round++) {
    spin = null;
    [top, first, second].forEach(prepare);
    for (let i = 0; i < 20; i++) top();
    optimize(top);
    top();
    spin = compileSpin(round);
    top();
}
