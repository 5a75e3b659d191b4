// A program whose legal calls are all in node.toml.
// `node calls.js CASE SECONDS`
const { Worker, isMainThread, workerData } = require("node:worker_threads");

const [name, seconds] = isMainThread ? process.argv.slice(2) : [];
const isOver = () => process.cpuUsage().user >= seconds * 1e6;

// V8 does not inline a function that has this much bytecode.
const PADDING = Array.from({ length: 70 }, (_, i) => `if (x === -${i + 1}) sum += x * ${i} + sum;`).join("");
const big = (name) => `function ${name}(x) {
    let sum = 0;
    ${PADDING}
    for (let i = 0; i < 60; i++) sum = (sum + i * x) | 0;
    return sum;
}`;
const [bigA, bigB] = ["bigA", "bigB"].map((name) => new Function(`return ${big(name)}`)());

const tinyA = (x) => bigA(x) + 1;
const tinyB = (x) => bigB(x) + 2;
const viaA = (x) => tinyA(x) + 3;
const viaB = (x) => tinyB(x) + 4;

function arithmetic(rounds) {
    let sum = 0;
    for (let i = 0; i < rounds; i++) sum = (sum + viaA(i) + viaB(i)) | 0;
    return sum;
}

const PATTERN = /(?:a|b)*c/y;
const TEXT = "ab".repeat(40);
const matcher = () => PATTERN.test(TEXT);
const validator = () => (matcher() ? 1 : 0);
const compare = (a, b) => (a < b ? -1 : 1);
const sorter = (words) => words.slice().sort(compare);
const WORDS = Array.from({ length: 24 }, (_, i) => `word${(i * 7919) % 100}`);

function library(rounds) {
    let sum = 0;
    for (let i = 0; i < rounds; i++) sum += validator() + sorter(WORDS).length;
    return sum;
}

function steady() {
    while (!isOver()) {
        for (let i = 0; i < 20; i++) arithmetic(500) + library(10);
    }
}

// Each generation has functions of its own, with the same code as the last one's.
function generation(number) {
    return new Function(`
        ${big(`stepD_${number}`)}
        function stepC_${number}(x) { return stepD_${number}(x) + 1; }
        function stepB_${number}(x) { return stepC_${number}(x) + 2; }
        return function stepA_${number}(rounds) {
            let sum = 0;
            for (let i = 0; i < rounds; i++) sum += stepB_${number}(i);
            return sum;
        }`)();
}

function runGeneration(number, times) {
    const step = generation(number);
    for (let i = 0; i < times; i++) step(2000);
}

function evaluation() {
    for (let number = 1; !isOver(); number++) {
        runGeneration(number, 100);
        if (number % 4 === 0) gc();
    }
}

function workers(number = 1) {
    if (!isOver()) new Worker(__filename, { workerData: number }).on("exit", () => workers(number + 1));
}

const left = (x) => tinyA(x) + 5;
const right = (x) => tinyB(x) + 6;
const chooser = (side, x) => side(x) + 7;

function switcher(side) {
    let sum = 0;
    for (let i = 0; i < 2000; i++) sum += chooser(side, i);
    return sum;
}

// The same function is compiled again and again, with either of two others inlined.
function deoptimization() {
    const forget = new Function("f", "%DeoptimizeFunction(f); %ClearFunctionFeedback(f);");
    for (let round = 0; !isOver(); round++) {
        for (let i = 0; i < 60; i++) switcher(round % 2 ? left : right);
        [switcher, chooser].forEach((it) => forget(it));
        if (round % 3 === 0) gc();
    }
}

function thrower(x) {
    if (tinyA(x) % 4 !== 1) throw x % 8 ? x : new Error("odd");
}

function passer(x) {
    try {
        thrower(x);
    } finally {
        tinyB(x);
    }
}

function catcher(x) {
    try {
        passer(x);
    } catch {
        viaB(x);
    }
}

function exceptions() {
    while (!isOver()) for (let i = 0; i < 2000; i++) catcher(i);
}

function* producer() {
    try {
        for (let i = 0; ; i++) yield arithmetic(5);
    } finally {
        viaA(1);
    }
}

async function job(signal) {
    try {
        for (;;) {
            let taken = 0;
            for (const _ of producer()) if (++taken > 3) break;
            await null;
            signal.throwIfAborted();
        }
    } catch {
        viaB(1);
    }
}

async function cancellation() {
    while (!isOver()) {
        const controller = new AbortController();
        const jobs = [job(controller.signal), job(controller.signal)];
        for (let i = 0; i < 10; i++) await null;
        controller.abort();
        await Promise.all(jobs);
    }
}

const newNode = (first, second) => ({ first, second, load: new Array(8).fill(0.5) });
const plant = (depth) => (depth === 0 ? null : newNode(plant(depth - 1), plant(depth - 1)));

function garbage() {
    const forest = [];
    for (let i = 0; !isOver(); i++) forest[i % 64] = [plant(10), arithmetic(500)];
}

function main() {
    const others = { evaluation, workers, deoptimization, exceptions, cancellation, garbage };
    if (!isMainThread) runGeneration(workerData, 150);
    else (name.startsWith("steady") ? steady : others[name.split("-")[0]])();
}

main();
