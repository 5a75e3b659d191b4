// Spends equal time in functions whose names, or whose scripts' names, V8 keeps in unusual ways.
globalThis.spin = function spin() {
    let sum = 0;
    for (let i = 0; i < 2e5; i++) sum = (Math.imul(sum, 31) + i) | 0;
    return sum;
};

// An inferred name is a tree of its pieces, and so is a path that was built.
const Shop = { Services: { Payments: { Gateways: {} } } };
Shop.Services.Payments.Gateways.authorize = function () {
    return spin();
};

function Сервер() {}
Сервер.prototype.обработать = function () {
    return spin();
};

const filename = "/deep".repeat(30).toUpperCase() + "/views/" + "page.js";
const rendered = require("node:vm").runInThisContext("(function rendered() { return spin(); })", { filename });
const bundled = eval("(function bundled() { return spin(); })\n//# sourceURL=webpack://shop/src/invoice.js");

class Table {
    cells = spin();
}

const build = () => new Table();
const define = () =>
    class Registry {
        static entries = spin();
    };

const all = [Shop.Services.Payments.Gateways.authorize, Сервер.prototype.обработать, rendered, bundled, build, define];
require("node:fs").writeSync(1, "ready\n");
for (;;) for (const each of all) each();
