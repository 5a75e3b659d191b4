// Spins in a std::thread, whose entry function is in libstdc++.
#include <thread>

#include "spin.h"

namespace jobs {
template <typename T> KEEP void spin(T) { BURN(2000000); }
KEEP void work() { FOR_CPU_SECONDS(1) spin(0); }
}

int main() { std::thread(jobs::work).join(); }
