// `checkout` spends its time in the standard library's templates and in malloc.
#include <algorithm>
#include <ctime>
#include <map>
#include <string>
#include <vector>

namespace shop {
[[gnu::noinline]] std::size_t checkout(int orders) {
    std::map<std::string, int> prices;
    std::vector<std::string> items;
    for (int order = 0; order < orders; order++) {
        items.push_back("an item with a long name " + std::to_string(order * 7919 % orders));
        prices[items.back()] += order;
    }
    std::sort(items.begin(), items.end());
    return prices.size() + items.front().size();
}
}

int main(int, char **arguments) {
    std::size_t sum = 0;
    while (std::clock() < std::stod(arguments[1]) * CLOCKS_PER_SEC) sum += shop::checkout(5000);
    return sum == 0;
}
