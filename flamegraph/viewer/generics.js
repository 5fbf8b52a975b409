// function_name_add_without_generics() of demangle/function_name.c.

const IDENTIFIER_CHAR = /[\w$\u0080-\uffff]/;
/** What can be neither a bracket nor the start of an operator's name. */
const ORDINARY = /[^<>([{o-]*(?:o(?!perator)[^<>([{o-]*){0,1000}/y;
const OPERATOR = /operator(?:\(\)|\[]|<=>|<<=|>>=|->\*|<<|>>|<=|>=|->|<|>|[-+*/%^&|~!=,]+)/y;

/**
 * @param {string} name
 * @param {number} at
 */
function ordinaryEnd(name, at) {
  ORDINARY.lastIndex = at;
  return ORDINARY.test(name) ? ORDINARY.lastIndex : at;
}

/**
 * The length of the C++ operator name at `at`, or 0.
 * @param {string} name
 * @param {number} at
 */
function operatorLength(name, at) {
  if (name[at] !== 'o' || IDENTIFIER_CHAR.test(name[at - 1] ?? '')) return 0;
  OPERATOR.lastIndex = at;
  return OPERATOR.exec(name)?.[0].length ?? 0;
}

/**
 * Steps over one character, or over a whole thing in which `<` and `>` are not brackets.
 * @param {string} name
 * @param {number} at
 */
function tokenEnd(name, at) {
  if (name.startsWith('->', at)) return at + 2;
  if (!'([{'.includes(name[at])) return at + (operatorLength(name, at) || 1);
  let depth = 0;
  do {
    if ('([{'.includes(name[at])) depth++;
    else if (')]}'.includes(name[at])) depth--;
  } while (++at < name.length && depth);
  return at;
}

/**
 * @param {string} name
 * @param {number} at of a `<`
 */
function listEnd(name, at) {
  let depth = 0;
  do {
    if (name[at] === '<') depth++;
    else if (name[at] === '>') depth--;
    at = tokenEnd(name, at);
    if (depth) at = ordinaryEnd(name, at);
  } while (depth && at < name.length);
  return at;
}

/**
 * @param {string} name
 * @param {number} at of a `<`
 */
function opensGenerics(name, at) {
  if (name.endsWith('::', at)) {
    return !['impl ', 'init>', 'clinit>', 'lambda'].some((word) => name.startsWith(word, at + 1));
  }
  return at > 0 && (IDENTIFIER_CHAR.test(name[at - 1]) || ']}'.includes(name[at - 1]));
}

/** @param {string} name */
export function withoutGenerics(name) {
  let plain = '';
  for (let at = 0; at < name.length;) {
    const length = operatorLength(name, at);
    if (length) {
      plain += name.slice(at, at + length);
      at += length;
      if (name.startsWith(' <', at)) at++;
      if (name[at] === '<') at = listEnd(name, at);
    } else if (name[at] === '<' && opensGenerics(name, at)) {
      if (plain.endsWith('::')) plain = plain.slice(0, -2);
      at = listEnd(name, at);
    } else {
      const end = ordinaryEnd(name, at + 1);
      plain += name.slice(at, end);
      at = end;
    }
  }
  return plain;
}
