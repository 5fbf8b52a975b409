#include "collapse/analysis/origin_scopes.h"

#include "core/base/buffer.h"

/* The kernel keeps this much of a thread's name. */
#define THREAD_NAME_BYTES 15

uint32_t scopes_add(struct scopes *scopes, struct span name)
{
	if (!scopes->names)
		scopes->names = names_new();
	name_id id = names_intern(scopes->names, name);
	if (id == scopes->items.count)
		ARRAY_PUSH(&scopes->items, (struct scope){0});
	return id;
}

void scopes_add_program(struct scopes *scopes, struct span name)
{
	if (!scopes->programs)
		scopes->programs = names_new();
	name = span_base_name(name);
	struct buffer crate = {0};
	/* Cargo adds a hash to tests and people add versions: try each part before a dash or dot.
	 */
	for (size_t at = 0; at < name.len && at < 256; at++) {
		bool separator = name.ptr[at] == '-' || name.ptr[at] == '.';
		if (separator)
			names_intern(scopes->programs, buffer_span(&crate));
		buffer_add_char(&crate, separator ? '_' : name.ptr[at]);
	}
	names_intern(scopes->programs, buffer_span(&crate));
	buffer_release(&crate);
}

static bool is_program(const struct scopes *scopes, struct span crate)
{
	return scopes->programs &&
	       (names_find(scopes->programs, crate) != NAME_NONE ||
		names_find(scopes->programs, span_take(crate, THREAD_NAME_BYTES)) != NAME_NONE);
}

static struct verdict by_rules(const struct origin_rules *rules, struct span name, bool rust)
{
	struct verdict namespace = origin_rules_match(rules, FIELD_NAMESPACE, name);
	struct verdict crate = origin_rules_match(rules, FIELD_CRATE, name);
	if (namespace.from_user || !(rust || crate.from_user))
		return namespace;
	return crate.class ? crate : namespace;
}

/* The crates of a workspace tend to share a first word: app, app_core, app_cli. */
static struct span family_of(struct span crate)
{
	return span_cut(&crate, '_');
}

static enum code_class by_own_evidence(const struct scopes *scopes, uint32_t index)
{
	const struct scope *scope = &scopes->items.items[index];
	if (scope->verdict.from_user || scope->verdict.class == CLASS_STANDARD)
		return scope->verdict.class;
	if (scope->has_main)
		return CLASS_OWN;
	if (scope->verdict.class)
		return scope->verdict.class;
	if (scope->local_files > scope->library_files ||
	    is_program(scopes, names_text(scopes->names, index)))
		return CLASS_OWN;
	return scope->library_files ? CLASS_DEPENDENCY : CLASS_NONE;
}

static void decide_crates(struct scopes *scopes, const struct origin_rules *rules)
{
	struct names *families = names_new();
	bool found_own = false;
	for (uint32_t i = 0; i < scopes->items.count; i++) {
		enum code_class class = by_own_evidence(scopes, i);
		scopes->items.items[i].verdict.class = class;
		if (class != CLASS_OWN)
			continue;
		found_own = true;
		struct span family = family_of(names_text(scopes->names, i));
		if (!by_rules(rules, family, true).class)
			names_intern(families, family);
	}
	for (uint32_t i = 0; i < scopes->items.count; i++) {
		struct verdict *verdict = &scopes->items.items[i].verdict;
		if (verdict->class)
			continue;
		struct span family = family_of(names_text(scopes->names, i));
		bool own = !found_own || names_find(families, family) != NAME_NONE ||
			   is_program(scopes, family);
		verdict->class =
			own && !by_rules(rules, family, true).class ? CLASS_OWN : CLASS_DEPENDENCY;
	}
	names_free(families);
}

void scopes_decide(struct scopes *scopes, const struct origin_rules *rules, bool rust)
{
	for (uint32_t i = 0; i < scopes->items.count; i++)
		scopes->items.items[i].verdict =
			by_rules(rules, names_text(scopes->names, i), rust);
	if (rust)
		decide_crates(scopes, rules);
}

void scopes_release(struct scopes *scopes)
{
	names_free(scopes->names);
	names_free(scopes->programs);
	free(scopes->items.items);
	*scopes = (struct scopes){0};
}
