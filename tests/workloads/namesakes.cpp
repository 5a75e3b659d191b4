// Spends equal time in inlined functions that GCC's DWARF names only in short.
#define SPIN for (volatile long i = 0; i < 100000; i = i + 1)
#define INLINED __attribute__((always_inline))

namespace {
struct Cart {
    INLINED void total() { SPIN; }
};
struct List {
    INLINED void total() { SPIN; }
};
}

namespace shop {
__attribute__((noinline)) void parse() {
    []() INLINED { SPIN; }(); // the parser's
}

__attribute__((noinline)) void render() {
    []() INLINED { SPIN; }(); []() INLINED { SPIN; }(); // the pair
}
}

int main() {
    for (;;) {
        shop::parse();
        shop::render();
        Cart().total();
        List().total();
    }
}
