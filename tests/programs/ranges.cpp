// C++20 whose symbols have constraints in them. It prints nothing of interest.
#include <algorithm>
#include <concepts>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <ranges>
#include <string>
#include <variant>
#include <vector>

namespace shop
{

template <std::integral T> T mix(T value)
{
	return value * 2654435761u >> 3;
}

template <typename T>
requires(sizeof(T) > 2) T stir(T value)
{
	auto twice = []<std::integral U>(U part) { return mix(mix(part)); };
	return twice(value);
}

struct order {
	unsigned long price;
	std::string name;
};

unsigned long total(unsigned long seed)
{
	std::vector<order> orders;
	for (auto i : std::views::iota(0ul, 300ul))
		orders.push_back({stir(i + seed) % 1000, std::to_string(i)});
	std::ranges::sort(orders, std::greater{}, &order::price);
	std::map<std::string, std::variant<int, unsigned long>> by_name;
	for (const auto &each : orders | std::views::reverse | std::views::take(50))
		by_name.emplace(each.name, each.price);
	auto odd = orders | std::views::transform(&order::price) |
		   std::views::filter([](auto price) { return price % 2; }) | std::views::common;
	auto sum = std::accumulate(odd.begin(), odd.end(), 0ul);
	for (const auto &value : by_name | std::views::values)
		sum += std::visit([](auto held) -> unsigned long { return held; }, value);
	return sum;
}

} // namespace shop

int main(int argc, char **argv)
{
	unsigned long sum = 0;
	for (long i = argc > 1 ? std::atol(argv[1]) : 1; i > 0; i--)
		sum += shop::total(i);
	return sum == 1;
}
