/* Three passes: gather what each name, module and file says; decide whose each crate is, which
 * takes the whole profile; then let names that said nothing take after their callers. */
#include "collapse/analysis/origin.h"

#include "collapse/analysis/frame_parts.h"
#include "collapse/analysis/origin_scopes.h"
#include "core/base/intmap.h"

struct evidence {
	uint32_t scopes[FRAME_MAX_SCOPES];
	uint8_t scope_count;
	struct verdict name, module, file;
	bool has_module, has_file;
	bool named_module;  /* known only from the frame's name, so it may be one of the kernel's */
	bool nameless;	    /* an address, or a module in brackets */
	bool qualified;	    /* <Type as Trait>::f */
	bool is_closed;	    /* the C library or an allocator, which calls the user's only by glue */
	bool called;	    /* somewhere it is not a root frame */
	bool starts_thread; /* a root frame that start-up code follows */
};

struct inference {
	struct profile *profile;
	const struct origin_rules *rules;
	size_t count;
	struct evidence *evidence;
	uint8_t *classes;
	struct scopes scopes;
	struct intmap modules, files; /* from a kept string's address to its packed verdict */
	bool rust;
	bool dynamic; /* the C library is a module of its own */
};

static const enum origin origin_of_class[CLASS_COUNT] = {
	[CLASS_KERNEL] = ORIGIN_KERNEL,
	[CLASS_SYSTEM] = ORIGIN_SYSTEM,
	[CLASS_GLUE] = ORIGIN_SYSTEM,
	[CLASS_STANDARD] = ORIGIN_STANDARD_LIBRARY,
	[CLASS_RUNTIME] = ORIGIN_DEPENDENCY,
	[CLASS_DEPENDENCY] = ORIGIN_DEPENDENCY,
	[CLASS_OWN] = ORIGIN_OWN,
};

static struct verdict judge_path(struct inference *in, enum rule_field field, const char *path)
{
	struct intmap *seen = field == FIELD_MODULE ? &in->modules : &in->files;
	uint32_t packed = intmap_get(seen, (uintptr_t)path);
	if (packed != INTMAP_NONE)
		return (struct verdict){packed >> 1, packed & 1};

	struct span text = span_of(path);
	struct verdict verdict = origin_rules_match(in->rules, field, text);
	intmap_put(seen, (uintptr_t)path, (uint32_t)verdict.class << 1 | verdict.from_user);
	if (field == FIELD_FILE)
		in->rust |= span_ends(text, ".rs");
	else if (verdict.class == CLASS_SYSTEM)
		in->dynamic |= span_contains(text, ".so");
	else if (!verdict.class)
		scopes_add_program(&in->scopes, text);
	return verdict;
}

static bool is_waiting(struct span name)
{
	return span_is(name, FRAME_BLOCKED) || span_is(name, FRAME_READY) ||
	       span_starts(name, FRAME_WOKEN_BY) || span_is(name, FRAME_AWAITING) ||
	       span_is(name, FRAME_WOKEN);
}

static bool is_marker(struct span name)
{
	return span_is(name, FRAME_UNKNOWN) || span_is(name, FRAME_TRUNCATED) || is_waiting(name) ||
	       span_is(name, FRAME_UNSEEN) || span_is(name, FRAME_BLOCKING) ||
	       span_is(name, FRAME_HIDDEN);
}

static void gather_module(struct inference *in, struct evidence *evidence,
			  const struct frame_parts *parts, const char *module)
{
	evidence->has_module = module || parts->module.len;
	if (parts->kernel) {
		evidence->module.class = CLASS_KERNEL;
	} else if (module) {
		evidence->module = judge_path(in, FIELD_MODULE, module);
	} else if (parts->module.len) {
		evidence->named_module = true;
		evidence->module = origin_rules_match(in->rules, FIELD_MODULE, parts->module);
		/* With no path to go by, a version number suggests an installed library. */
		if (!evidence->module.class && span_contains(parts->module, ".so."))
			evidence->module.class = CLASS_SYSTEM;
	}
}

static void gather_scopes(struct inference *in, struct evidence *evidence,
			  const struct frame_parts *parts)
{
	evidence->scope_count = (uint8_t)parts->scope_count;
	for (size_t i = 0; i < parts->scope_count; i++)
		evidence->scopes[i] = scopes_add(&in->scopes, parts->scopes[i]);
	if (!parts->scope_count || evidence->qualified)
		return;
	struct scope *scope = &in->scopes.items.items[evidence->scopes[0]];
	struct span rest = span_drop(parts->function, parts->scopes[0].len);
	scope->has_main |= span_is(rest, "::main") || span_starts(rest, "::main::{");
	if (evidence->has_file && evidence->file.class)
		scope->library_files++;
	else if (evidence->has_file)
		scope->local_files++;
	in->rust = in->rust || span_ends(rest, "{{closure}}") ||
		   origin_rules_is_rust(in->rules, parts->function);
}

static void gather(struct inference *in, name_id name)
{
	struct evidence *evidence = &in->evidence[name];
	struct span text = names_text(in->profile->names, name);
	struct frame_info info = profile_frame(in->profile, name);
	if (span_starts(text, "[") && is_marker(text)) {
		evidence->nameless = true;
		return;
	}
	struct frame_parts parts;
	frame_parts_init(&parts, text);
	evidence->nameless = !parts.function.len;
	evidence->qualified =
		span_starts(parts.function, "<") && span_contains(parts.function, ">::");
	in->rust |= evidence->qualified;
	evidence->has_file = info.file != NULL;
	if (info.file)
		evidence->file = judge_path(in, FIELD_FILE, info.file);
	else if ((evidence->has_file = parts.file.len))
		evidence->file = origin_rules_match(in->rules, FIELD_FILE, parts.file);
	gather_module(in, evidence, &parts, info.module);
	gather_scopes(in, evidence, &parts);
	if (parts.scope_count && !span_contains(span_take(parts.function, 64), ":::"))
		evidence->name = origin_rules_match_user(in->rules, parts.function);
	else if (!evidence->nameless)
		evidence->name = origin_rules_match(in->rules, FIELD_NAME, parts.function);
	/* Start-up code and the like has reserved names, and other languages have dots in theirs.
	 */
	evidence->is_closed =
		(evidence->name.class == CLASS_SYSTEM && !span_starts(text, "__")) ||
		(evidence->name.class == CLASS_DEPENDENCY && !evidence->name.from_user &&
		 span_find_char(text, '.') == SPAN_NONE && span_find_char(text, '/') == SPAN_NONE);
}

static void gather_programs(struct inference *in)
{
	const struct profile *profile = in->profile;
	struct span command = span_of(profile->command);
	scopes_add_program(&in->scopes, span_cut_word(&command));
	if (in->modules.count)
		return;
	for (node_id node = 1; node < profile->nodes.count; node++) {
		const struct profile_node *entry = &profile->nodes.items[node];
		if (entry->parent == PROFILE_ROOT && !in->evidence[entry->name].scope_count)
			scopes_add_program(&in->scopes, profile_node_name(profile, node));
	}
}

/* An impl is in whichever of its crates is nearer to the user, since that one knows the other.
 * Only a source file can tell a blanket impl or a default method from that. */
static struct verdict by_scopes(const struct inference *in, const struct evidence *evidence)
{
	struct verdict nearest = {0};
	for (size_t i = 0; i < evidence->scope_count; i++) {
		struct verdict verdict = in->scopes.items.items[evidence->scopes[i]].verdict;
		if (evidence->scope_count > 1 && verdict.class == evidence->file.class)
			return verdict;
		if (verdict.class > nearest.class)
			nearest = verdict;
	}
	return nearest;
}

static enum code_class by_user(const struct inference *in, const struct evidence *evidence)
{
	struct verdict verdicts[] = {evidence->name, by_scopes(in, evidence), evidence->file,
				     evidence->module};
	for (size_t i = 0; i < COUNT_OF(verdicts); i++)
		if (verdicts[i].from_user)
			return verdicts[i].class;
	return CLASS_NONE;
}

/* What the name says, unless the user's own source file says otherwise. */
static enum code_class by_name(const struct inference *in, const struct evidence *evidence)
{
	enum code_class class = evidence->name.class;
	if (!class)
		return evidence->qualified && !evidence->scope_count
			       ? CLASS_STANDARD
			       : by_scopes(in, evidence).class;
	bool local = evidence->has_file && !evidence->file.class && !evidence->module.class;
	if (class == CLASS_KERNEL && evidence->has_module)
		return CLASS_NONE;
	if (local && (class == CLASS_DEPENDENCY || (in->dynamic && class <= CLASS_GLUE)))
		return CLASS_OWN;
	return class;
}

/* The module of a static program holds the C library too. */
static bool module_tells(const struct inference *in, const struct evidence *evidence)
{
	return evidence->has_module && !evidence->named_module && in->dynamic;
}

/* CLASS_NONE leaves the name to its callers. */
static enum code_class decide(const struct inference *in, const struct evidence *evidence)
{
	enum code_class class = by_user(in, evidence);
	if (class)
		return class;
	class = by_name(in, evidence);
	bool scaffolding = class >= CLASS_GLUE && class <= CLASS_RUNTIME;
	if (evidence->module.class == CLASS_KERNEL || (evidence->module.class && !scaffolding))
		return evidence->module.class;
	if (class)
		return class;
	/* A line of an inlined std::vector does not make its caller standard. */
	if (evidence->scope_count)
		return evidence->file.class == CLASS_DEPENDENCY ? CLASS_DEPENDENCY
		       : evidence->has_module			? CLASS_OWN
								: CLASS_NONE;
	if (evidence->has_file)
		return evidence->file.class ? evidence->file.class : CLASS_OWN;
	return module_tells(in, evidence) && !in->rust ? CLASS_OWN : CLASS_NONE;
}

/* The `main` of a Rust program is a stub that the compiler writes. */
static void demote_rust_main(struct inference *in)
{
	name_id main = names_find(in->profile->names, SPAN("main"));
	if (in->rust && main != NAME_NONE && !in->evidence[main].has_file &&
	    !in->evidence[main].name.from_user)
		in->classes[main] = CLASS_GLUE;
}

/* Where the user's part of a static program has debug info, the rest is the C library. */
static void demote_static_libc(struct inference *in)
{
	name_id main = names_find(in->profile->names, SPAN("main"));
	if (in->dynamic || in->rust || main == NAME_NONE || !in->evidence[main].has_file)
		return;
	const char *program = profile_frame(in->profile, main).module;
	for (name_id name = 0; program && name < in->count; name++) {
		const struct evidence *evidence = &in->evidence[name];
		if (!in->classes[name] && !evidence->has_file && !evidence->nameless &&
		    profile_frame(in->profile, name).module == program)
			in->classes[name] = CLASS_SYSTEM;
	}
}

/* A function that only ever runs inside a linked-in allocator or C library is part of it, though
 * its name says nothing and it lies in the user's binary. */
static void demote_linked_in(struct inference *in)
{
	const struct profile *profile = in->profile;
	name_id *inside = mem_alloc(profile->nodes.count, sizeof *inside); /* the closed function */
	uint8_t *found = mem_zalloc(in->count, 1);
	inside[PROFILE_ROOT] = NAME_NONE;
	for (node_id node = 1; node < profile->nodes.count; node++) {
		name_id name = profile->nodes.items[node].name;
		name_id closed = inside[profile->nodes.items[node].parent];
		const char *module = profile_frame(profile, name).module;
		if (in->classes[name] == CLASS_GLUE ||
		    (closed != NAME_NONE &&
		     (!module || module != profile_frame(profile, closed).module)))
			closed = NAME_NONE;
		enum code_class class = closed == NAME_NONE ? CLASS_OWN : in->classes[closed];
		found[name] = class > found[name] ? class : found[name];
		inside[node] = in->evidence[name].is_closed && in->classes[name] != CLASS_OWN
				       ? name
				       : closed;
	}
	for (name_id name = 0; name < in->count; name++)
		if (in->classes[name] == CLASS_OWN && found[name] &&
		    !in->evidence[name].scope_count && !by_user(in, &in->evidence[name]))
			in->classes[name] = found[name];
	free(found);
	free(inside);
}

/* The class that an undecided frame has below a caller. */
static enum code_class inherit(const struct inference *in, const struct evidence *evidence,
			       enum code_class caller)
{
	if (caller == CLASS_KERNEL && (!evidence->has_module || evidence->named_module))
		return CLASS_KERNEL;
	if (evidence->nameless)
		return evidence->has_module ? CLASS_OWN : CLASS_NONE;
	if (caller == CLASS_SYSTEM && !module_tells(in, evidence) && !evidence->named_module &&
	    !evidence->scope_count)
		return CLASS_SYSTEM;
	/* A bare name in Rust is C code, or exported, or inlined and named by perf. */
	if (in->rust && caller >= CLASS_STANDARD)
		return caller == CLASS_OWN ? CLASS_OWN : CLASS_DEPENDENCY;
	return CLASS_OWN;
}

/* A name that is called from several places takes the class nearest to the user. */
static void inherit_all(struct inference *in)
{
	const struct profile *profile = in->profile;
	const struct profile_node *nodes = profile->nodes.items;
	uint8_t *of_node = mem_zalloc(profile->nodes.count, 1);
	uint8_t *inherited = mem_zalloc(in->count, 1);
	for (node_id node = 1; node < profile->nodes.count; node++) {
		node_id parent = nodes[node].parent;
		name_id name = nodes[node].name;
		struct evidence *evidence = &in->evidence[name];
		enum code_class class = in->classes[name];
		evidence->called |= parent != PROFILE_ROOT;
		if (class == CLASS_GLUE && nodes[parent].parent == PROFILE_ROOT)
			in->evidence[nodes[parent].name].starts_thread = true;
		if (!class) {
			class = inherit(in, evidence, of_node[parent]);
			if (class > inherited[name] &&
			    (!evidence->nameless || evidence->has_module))
				inherited[name] = class;
		}
		/* The kernel calls nothing else, whatever a function's name suggests. */
		if (of_node[parent] == CLASS_KERNEL && class < CLASS_STANDARD)
			class = CLASS_KERNEL;
		of_node[node] =
			parent == PROFILE_ROOT && profile->rooted_at_threads ? CLASS_NONE : class;
	}
	for (name_id name = 0; name < in->count; name++)
		if (!in->classes[name])
			in->classes[name] = inherited[name];
	free(inherited);
	free(of_node);
}

static bool could_be_thread(const struct inference *in, name_id name)
{
	const struct evidence *evidence = &in->evidence[name];
	return !evidence->called && !evidence->nameless && !evidence->scope_count &&
	       !evidence->has_module && evidence->name.class != CLASS_GLUE &&
	       (evidence->starts_thread || !span_is(names_text(in->profile->names, name), "main"));
}

/* Folded stacks do not say whether their root frames are threads. Start-up code right below one
 * gives them all away, unless the root is a function that calls exit() or qsort(). */
static bool roots_are_threads(const struct inference *in)
{
	static const char *const entries[] = {"_start",	 "__libc_start_", "start_thread", "clone",
					      "__clone", "__GI___clone",  "thread_start"};
	const struct profile *profile = in->profile;
	const struct profile_node *nodes = profile->nodes.items;
	for (node_id node = 1; node < profile->nodes.count; node++) {
		node_id parent = nodes[node].parent;
		if (nodes[parent].parent != PROFILE_ROOT ||
		    !could_be_thread(in, nodes[parent].name))
			continue;
		for (size_t i = 0; i < COUNT_OF(entries); i++)
			if (span_starts(profile_node_name(profile, node), entries[i]))
				return true;
	}
	return false;
}

static void store_origins(struct inference *in)
{
	struct profile *profile = in->profile;
	bool threads = !profile->rooted_at_threads && roots_are_threads(in);
	for (name_id name = 0; name < in->count; name++) {
		const struct evidence *evidence = &in->evidence[name];
		struct frame_info info = profile_frame(profile, name);
		bool thread = info.origin == ORIGIN_THREAD || profile->rooted_at_threads ||
			      (threads && could_be_thread(in, name));
		if (thread && !evidence->called)
			info.origin = ORIGIN_THREAD;
		else if (is_waiting(names_text(profile->names, name)))
			info.origin = ORIGIN_BLOCKED;
		else if (!info.origin || info.origin == ORIGIN_THREAD || by_user(in, evidence))
			info.origin = origin_of_class[in->classes[name]];
		profile_set_frame(profile, name, info);
	}
}

bool *origin_infer_by(struct profile *profile, const struct origin_rules *rules)
{
	struct inference in = {.profile = profile, .rules = rules};
	in.count = names_count(profile->names);
	in.evidence = mem_zalloc(in.count, sizeof *in.evidence);
	in.classes = mem_alloc(in.count, 1);
	for (name_id name = 0; name < in.count; name++)
		gather(&in, name);
	gather_programs(&in);
	scopes_decide(&in.scopes, rules, in.rust);
	for (name_id name = 0; name < in.count; name++)
		in.classes[name] = decide(&in, &in.evidence[name]);
	demote_rust_main(&in);
	demote_static_libc(&in);
	inherit_all(&in);
	if (in.modules.count)
		demote_linked_in(&in);
	store_origins(&in);
	profile->origins_inferred = true;

	bool *scaffolding = mem_alloc(in.count, sizeof *scaffolding);
	for (name_id name = 0; name < in.count; name++) {
		enum origin origin = profile_frame(profile, name).origin;
		bool runs_others =
			in.classes[name] == CLASS_GLUE || in.classes[name] == CLASS_RUNTIME;
		scaffolding[name] = origin == ORIGIN_STANDARD_LIBRARY ||
				    (runs_others && origin == origin_of_class[in.classes[name]]);
	}
	intmap_release(&in.files);
	intmap_release(&in.modules);
	scopes_release(&in.scopes);
	free(in.classes);
	free(in.evidence);
	return scaffolding;
}

void origin_infer(struct profile *profile)
{
	if (profile->origins_inferred)
		return;
	struct origin_rules *rules = origin_rules_new();
	free(origin_infer_by(profile, rules));
	origin_rules_free(rules);
}

enum origin origin_of_node(const struct profile *profile, node_id node)
{
	const struct profile_node *entry = &profile->nodes.items[node];
	if (node == PROFILE_ROOT)
		return ORIGIN_UNKNOWN;
	if (entry->parent == PROFILE_ROOT && profile->rooted_at_threads)
		return ORIGIN_THREAD;
	return profile_frame(profile, entry->name).origin;
}

const char *origin_word(enum origin origin)
{
	static const char *const words[ORIGIN_COUNT] = {
		[ORIGIN_UNKNOWN] = "unknown",	    [ORIGIN_OWN] = "own",
		[ORIGIN_DEPENDENCY] = "dependency", [ORIGIN_STANDARD_LIBRARY] = "standard",
		[ORIGIN_SYSTEM] = "system",	    [ORIGIN_KERNEL] = "kernel",
		[ORIGIN_THREAD] = "thread",	    [ORIGIN_BLOCKED] = "blocked",
	};
	return words[origin];
}
