<?php
// A program whose legal calls are all in php.toml.
// `php calls.php CASE SECONDS`

function isOver(): bool
{
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_utime.tv_usec'] / 1e6 >= (float) $GLOBALS['argv'][2];
}

function bigA(int $x): int
{
    for ($i = $sum = 0; $i < 30; $i++) $sum = ($sum + $i * $x) & 0xffff;
    return $sum;
}

function bigB(int $x): int
{
    for ($i = $sum = 0; $i < 30; $i++) $sum = ($sum ^ $i * $x) & 0xffff;
    return $sum;
}

function tinyA(int $x): int { return bigA($x) + 1; }
function tinyB(int $x): int { return bigB($x) + 2; }
function viaA(int $x): int { return tinyA($x) + 3; }
function viaB(int $x): int { return tinyB($x) + 4; }

function arithmetic(int $rounds): int
{
    for ($i = $sum = 0; $i < $rounds; $i++) $sum += viaA($i) + viaB($i);
    return $sum;
}

function ordered(int $a, int $b): int { return tinyA($a) <=> $b; }
function hasher(): string { return md5(str_repeat('x', 4000)); }

function sorter(): void
{
    $numbers = range(1, 20);
    usort($numbers, 'ordered');
    array_map('crc32', $numbers);
}

function steady(): void
{
    while (!isOver()) {
        for ($i = 0; $i < 20; $i++) {
            arithmetic(100);
            sorter();
            hasher();
        }
    }
}

// Each generation has functions of its own, in memory that the last one has freed.
function runGeneration(int $number): void
{
    $step = eval(<<<CODE
        return new class {
            function stepA_$number() { for (\$i = 0; \$i < 300; \$i++) \$this->stepB_$number(\$i); }
            function stepB_$number(\$x) { return tinyB(\$x); }
        };
        CODE);
    $step->{"stepA_$number"}();
    eval("for (\$i = 0; \$i < 100; \$i++) (fn () => viaA(\$i))();");
}

function evaluation(): void
{
    for ($number = 1; !isOver(); $number++) runGeneration($number);
}

function innermost(): Generator
{
    for ($i = 0; $i < 20; $i++) yield viaA($i);
}

function middle(): Generator
{
    yield viaB(1);
    yield from innermost();
}

function outer(): Generator
{
    try {
        yield from middle();
    } finally {
        tinyB(1);
    }
}

function producer(): Generator
{
    for ($i = 0; ; $i++) yield tinyA($i);
}

function takerA(Generator $shared): void
{
    foreach (outer() as $_);
    $shared->next();
}

function takerB(Generator $shared): void
{
    $shared->next();
    outer()->current();
}

function generators(): void
{
    for ($shared = producer(); !isOver();) {
        for ($i = 0; $i < 100; $i++) {
            takerA($shared);
            takerB($shared);
        }
    }
}

function job(): void
{
    for ($i = 0; $i < 50; $i++) Fiber::suspend(arithmetic(3));
}

function resumer(Fiber $fiber): void { $fiber->resume(); }

function fibers(): void
{
    while (!isOver()) {
        $fiber = new Fiber('job');
        for ($fiber->start(); !$fiber->isTerminated();) resumer($fiber);
    }
}

function thrower(int $x): void { throw new RuntimeException((string) tinyA($x)); }

function passer(int $x): void
{
    try {
        thrower($x);
    } finally {
        tinyB($x);
    }
}

function exceptions(): void
{
    for ($i = 0; $i % 100 || !isOver(); $i++) {
        try {
            passer($i);
        } catch (RuntimeException) {
            viaB($i);
        }
    }
}

class Node
{
    public ?Node $other = null;

    public function __destruct() { tinyB(1); }
    public function __get(string $name): int { return tinyA(1); }
    public function __call(string $name, array $arguments): int { return viaA(1); }
    public function __toString(): string { return (string) viaB(1); }
}

function planter(): void
{
    $node = new Node();
    $node->other = $node;
}

function garbage(): void
{
    while (!isOver()) {
        for ($i = 0; $i < 5000; $i++) planter();
        gc_collect_cycles();
    }
}

// From 8.4, this call of `implode` has no frame.
function joiner(Node $node): string { return implode(',', [$node, $node]); }

function callbacks(): void
{
    for ($node = new Node(); !isOver();) {
        for ($i = 0; $i < 100; $i++) $node->absent + $node->lacking() + strlen(joiner($node));
    }
}

explode('-', $argv[1])[0]();
