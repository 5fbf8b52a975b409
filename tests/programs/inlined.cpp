// Inlined templates, members, lambdas and functions that have no linkage name.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace shop
{
namespace
{
inline __attribute__((always_inline)) unsigned weigh(unsigned value)
{
	return (value ^ value >> 5) * 2654435761u;
}
} // namespace

struct Basket {
	std::vector<unsigned> items;

	__attribute__((always_inline)) void fill(unsigned count)
	{
		while (count--)
			items.push_back(weigh(count));
	}
};

__attribute__((noinline)) unsigned rank(Basket &basket)
{
	std::sort(basket.items.begin(), basket.items.end(),
		  [](unsigned a, unsigned b) { return a % 1000 < b % 1000; });
	return basket.items[0];
}
} // namespace shop

int main(int argc, char **)
{
	std::map<std::string, unsigned> seen;
	shop::Basket basket;
	basket.fill(1000 * argc);
	seen[std::to_string(shop::rank(basket))]++;
	return seen.size() != 1;
}
