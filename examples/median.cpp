// Finds medians in two ways, of which one does needless work:
//
//	c++ -O2 -g median.cpp -o median
//	flamegraph -- ./median
//
// The templates are inlined, and -g is what lets the graph show them. The time that std::sort
// spends counts for stats::median_by_sorting.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

namespace stats
{

template <typename Value> Value median_by_sorting(std::vector<Value> values)
{
	std::sort(values.begin(), values.end());
	return values[values.size() / 2];
}

template <typename Value> Value median_by_selecting(std::vector<Value> values)
{
	auto middle = values.begin() + values.size() / 2;
	std::nth_element(values.begin(), middle, values.end());
	return *middle;
}

} // namespace stats

int main()
{
	std::vector<unsigned> values(1000000);
	std::iota(values.begin(), values.end(), 0);
	for (int round = 0; round < 8; round++) {
		for (unsigned &value : values)
			value = (value ^ value >> 15) * 2654435761U;
		std::printf("%u %u\n", stats::median_by_sorting(values),
			    stats::median_by_selecting(values));
	}
}
