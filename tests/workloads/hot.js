// Spins in compiled JavaScript.
function hotLoop() {
    let sum = 0;
    for (let i = 0; i < 1e7; i++) sum = (sum * 31 + i) | 0;
    return sum;
}

while (process.cpuUsage().user < Number(process.argv[2]) * 1e6) hotLoop();
