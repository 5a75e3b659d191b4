// Keeps compiling `top` with either of two inlined functions, which differ only in what they call.
// Its code is deoptimized and collected each time, so that the next gets the same address.
// `node --allow-natives-syntax --expose-gc recompiled.js`
const native = (call) => new Function("f", `%${call}(f)`);
const [prepare, optimize, deoptimize, never, forget] = [
    "PrepareFunctionForOptimization",
    "OptimizeFunctionOnNextCall",
    "DeoptimizeFunction",
    "NeverOptimizeFunction",
    "ClearFunctionFeedback",
].map(native);

let times = 0;
let sum = 0;

function spin() {
    for (let i = 0; i < times; i++) sum = (sum * 31 + i) | 0;
}

function work() {
    spin();
    if (times) deoptimize(top);
    spin();
    return 1;
}

const leftLeaf = () => work();
const rightLeaf = () => work();
const left = () => leftLeaf() + 1;
const right = () => rightLeaf() + 1;

function top(side) {
    return side() + 1;
}

function serve() {
    for (;;) {
        const side = Math.random() < 0.5 ? left : right;
        times = 0;
        forget(top);
        [top, side].forEach(prepare);
        for (let i = 0; i < 20; i++) top(side);
        optimize(top);
        top(side);
        times = 1e6;
        top(side);
        gc();
    }
}

[spin, work, leftLeaf, rightLeaf, serve].forEach(never);
require("node:fs").writeSync(1, "ready\n");
serve();
