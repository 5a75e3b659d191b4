// Keeps a C++ compiler busy for some seconds.
#include <bits/stdc++.h>

int main(int, char **argv) {
    std::map<std::string, std::regex> patterns{{argv[0], std::regex(argv[1])}};
    return std::regex_match(argv[2], patterns.begin()->second);
}
