// Keeps deoptimizing `top` during a call from the first of its two inlined functions.
// `node --allow-natives-syntax deoptimized.js [maglev]`
const native = (call) => new Function("f", `%${call}(f)`);
const [prepare, deoptimize, never] = [
    "PrepareFunctionForOptimization",
    "DeoptimizeFunction",
    "NeverOptimizeFunction",
].map(native);
const optimize = native(`Optimize${process.argv[2] ? "Maglev" : "Function"}OnNextCall`);

let isOptimized = false;

// Long enough for a profiler to read the code.
function spin(milliseconds) {
    for (const end = Date.now() + milliseconds; Date.now() < end; );
}

function leaf() {
    if (isOptimized) {
        spin(800);
        deoptimize(top);
        spin(400);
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
for (;;) {
    isOptimized = false;
    [top, first, second].forEach(prepare);
    for (let i = 0; i < 20; i++) top();
    optimize(top);
    top();
    isOptimized = true;
    top();
}
