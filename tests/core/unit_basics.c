/* The small parts of core/, each against a plain version of itself or a known answer. */
#include "core/base/intmap.h"
#include "core/base/text.h"
#include "core/profile/tree.h"
#include "tests/kit/check.h"

static void test_common_length(void)
{
	char a[700], b[700];
	memset(a, 'x', sizeof a);
	for (size_t at = 0; at < sizeof b; at++) {
		memcpy(b, a, sizeof b);
		struct span whole = {a, sizeof a};
		CHECK(span_common_length(whole, (struct span){b, at}) == at);
		b[at] = 'y';
		CHECK(span_common_length(whole, (struct span){b, sizeof b}) == at);
	}
}

static void test_hash_sees_every_byte(void)
{
	char text[100] = {0};
	for (size_t len = 1; len <= sizeof text; len++) {
		uint64_t before = hash_bytes((struct span){text, len});
		for (size_t at = 0; at < len; at++) {
			text[at] = 1;
			CHECK(hash_bytes((struct span){text, len}) != before);
			text[at] = 0;
		}
	}
}

static void test_intmap(void)
{
	struct intmap map = {0};
	uint32_t plain[300];
	memset(plain, 0xff, sizeof plain);
	for (uint32_t step = 0; step < 20000; step++) {
		uint64_t key = hash_u64(step) % COUNT_OF(plain);
		CHECK(intmap_get(&map, key) == plain[key]);
		plain[key] = step % 3 ? step : INTMAP_NONE;
		if (step % 3)
			intmap_put(&map, key, step);
		else
			intmap_remove(&map, key);
	}
	intmap_release(&map);
}

static void test_weights(void)
{
	static const char *const pairs[][2] = {
		{"12", "12"},
		{"0.250", "0.25"},
		{"1.5e3", "1500"},
		{"25e-3", "0.025"},
		{"18446744073709551615", "18446744073709551615"},
	};
	struct buffer out = {0};
	struct weight weight;
	for (size_t i = 0; i < COUNT_OF(pairs); i++) {
		out.len = 0;
		CHECK(weight_parse(span_of(pairs[i][0]), &weight) == WEIGHT_VALID);
		weight_format(&out, weight);
		CHECK_TEXT(buffer_span(&out), pairs[i][1]);
	}
	CHECK(!weight_add(&weight, weight_of(1)) && weight.whole == UINT64_MAX);
	CHECK(weight_parse(SPAN("1e20"), &weight) == WEIGHT_TOO_LARGE);
	CHECK(weight_parse(SPAN("-1"), &weight) == WEIGHT_NOT_A_NUMBER);
	CHECK(weight_parse(SPAN("."), &weight) == WEIGHT_NOT_A_NUMBER);

	out.len = 0;
	weight_describe(&out, 1.25e9, UNIT_NANOSECONDS, NULL);
	weight_describe(&out, 3 << 19, UNIT_BYTES, NULL);
	weight_describe(&out, 12345, UNIT_SAMPLES, NULL);
	weight_describe(&out, 1, UNIT_SAMPLES, NULL);
	CHECK_TEXT(buffer_span(&out), "1.25 s"
				      "1.50 MiB"
				      "12,345 samples"
				      "1 sample");
	buffer_release(&out);
}

static void check_escaped(void (*add)(struct buffer *, struct span), const char *text,
			  const char *want)
{
	struct buffer out = {0};
	add(&out, span_of(text));
	CHECK_TEXT(buffer_span(&out), want);
	buffer_release(&out);
}

static void test_text(void)
{
	check_escaped(text_add_frame, "a;b\nc\xff", "a:b c\xef\xbf\xbd");
	check_escaped(text_add_xml, "]]><a b=\"&\1", "]]&gt;&lt;a b=&quot;&amp;\xef\xbf\xbd");
	check_escaped(text_add_json, "\"\\\1", "\"\\\"\\\\\\u0001\"");
	check_escaped(text_add_terminal, "\033[2J", "\\x1b[2J");
	check_escaped(text_add_shell_word, "it's $HOME", "'it'\\''s $HOME'");
}

static void test_tree_order_ignores_insertion(void)
{
	struct profile *profile = profile_new();
	node_id z = profile_child(profile, PROFILE_ROOT, profile_name(profile, SPAN("z")));
	node_id a = profile_child(profile, PROFILE_ROOT, profile_name(profile, SPAN("a")));
	node_id leaf = profile_child(profile, z, profile_name(profile, SPAN("a")));
	profile_child(profile, a, profile_name(profile, SPAN("weightless")));
	profile_add(profile, a, weight_of(1));
	profile_add(profile, leaf, weight_of(2));

	struct tree tree;
	tree_init(&tree, profile);
	CHECK(tree.count == 4 && tree.max_depth == 2 && tree.total[PROFILE_ROOT].whole == 3);
	CHECK(tree.preorder[1] == a && tree.preorder[2] == z && tree.preorder[3] == leaf);
	tree_release(&tree);
	profile_free(profile);
}

static void test_a_place_with_a_line_wins(void)
{
	const struct frame_info offers[] = {{.file = "a.rs"}, {.file = "b.rs", .line = 7}};
	for (size_t first = 0; first < 2; first++) {
		struct profile *profile = profile_new();
		name_id name = profile_name(profile, SPAN("f"));
		profile_offer_frame(profile, name, offers[first]);
		profile_offer_frame(profile, name, offers[!first]);
		CHECK_TEXT(span_of(profile_frame(profile, name).file), "b.rs");
		profile_free(profile);
	}
}

static void test_find(void)
{
	static const char *const needles[] = {"a",     "ab",	"aba",
					      "abbba", "\351a", "abababababababababa"};
	char text[100];
	for (uint64_t seed = 0; seed < 3000; seed++) {
		size_t len = seed % sizeof text;
		for (size_t i = 0; i < len; i++)
			text[i] = "ab\xe9-------"[hash_u64(seed << 8 | i) % (2 + seed / 300)];
		for (size_t i = 0; i < COUNT_OF(needles); i++) {
			const char *found = memmem(text, len, needles[i], strlen(needles[i]));
			CHECK(span_find((struct span){text, len}, needles[i]) ==
			      (found ? (size_t)(found - text) : SPAN_NONE));
		}
	}
}

static void test_find_last_char(void)
{
	char text[4000];
	memset(text, '-', sizeof text);
	for (size_t at = 0; at < sizeof text; at++) {
		text[at] = 'x';
		CHECK(span_find_last_char((struct span){text, sizeof text}, 'x') == at);
		CHECK(span_find_last_char((struct span){text, at + 1}, 'x') == at);
		CHECK(span_find_last_char((struct span){text, at}, 'y') == SPAN_NONE);
	}
}

static void test_sorted_count(void)
{
	static const int sorted[] = {1, 3, 3, 3, 4, 8, 8};
	for (size_t count = 0; count <= COUNT_OF(sorted); count++)
		for (int key = 0; key < 10; key++) {
			size_t less = 0;
			while (less < count && sorted[less] < key)
				less++;
			CHECK(SORTED_COUNT(i, count, sorted[i] < key) == less);
		}
}

static void add_random_stacks(struct profile *profile, uint64_t seed)
{
	for (uint64_t stack = 0; stack < 200; stack++) {
		node_id node = PROFILE_ROOT;
		for (uint64_t bits = hash_u64(seed << 16 | stack) % 4096; bits; bits /= 4)
			node = profile_child(
				profile, node,
				profile_name(profile, (struct span){&"abcd"[bits % 4], 1}));
	}
}

static void test_imported_nodes_are_found_again(void)
{
	struct profile *merged = profile_new(), *direct = profile_new();
	for (uint64_t seed = 0; seed < 4; seed++) {
		struct profile *part = profile_new();
		add_random_stacks(part, seed);
		profile_merge_stacks(merged, part);
		profile_free(part);
		add_random_stacks(direct, seed);
		if (seed % 2)
			add_random_stacks(merged, seed);
		CHECK(merged->nodes.count == direct->nodes.count);
	}
	profile_free(merged);
	profile_free(direct);
}

int main(void)
{
	test_common_length();
	test_hash_sees_every_byte();
	test_intmap();
	test_weights();
	test_text();
	test_tree_order_ignores_insertion();
	test_a_place_with_a_line_wins();
	test_find();
	test_find_last_char();
	test_sorted_count();
	test_imported_nodes_are_found_again();
	return check_result();
}
