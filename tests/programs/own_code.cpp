// Spends nearly all its time in the standard library, on behalf of two functions.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace core
{
struct Index {
	std::map<std::string, int> counts;

	void add(unsigned key)
	{
		counts[std::to_string(key * 7919 % 100003)]++;
	}
};
} // namespace core

namespace
{
unsigned order()
{
	std::vector<unsigned> values(1500000);
	unsigned state = 1;
	for (auto &value : values)
		value = state = state * 1664525 + 1;
	std::sort(values.begin(), values.end(), [](unsigned a, unsigned b) { return a > b; });
	return values[0];
}
} // namespace

int main()
{
	core::Index index;
	for (unsigned key = 0; key < 400000; key++)
		index.add(key);
	return order() == 0;
}
