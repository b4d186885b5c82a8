/*
 * json.c
 *		Looks into jsonb values without parsing them.
 *
 * A value is stored as a version byte and jsonb's own output, which has one
 * spelling for each string, no exponents, and a space after each comma and colon.
 * Other bytes give some answer, but are never read past their end.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/fmgrprotos.h"

#include "engine/json.h"

#define VERSION_BYTE 1

/* With more strings than this, a result's dictionary starts afresh. */
#define MAX_KEPT_STRINGS CED_PAGE_ROWS

/* The text of one value, or what is left of an object's or an array's contents */
typedef struct Span
{
	const char *start;
	const char *end;
} Span;

static inline size_t
length_of(Span span)
{
	return span.end - span.start;
}

static inline bool
starts_with(Span span, char first)
{
	return span.start < span.end && *span.start == first;
}

static inline bool
are_same(Span a, Span b)
{
	return ced_bytes_compare(a.start, length_of(a), b.start, length_of(b)) == 0;
}

static Span
stored_value(const void *bytes, size_t length)
{
	return length > 0 ? (Span){(const char *) bytes + 1, (const char *) bytes + length}
					  : (Span){"", ""};
}

static Span
contents_of(Span container)
{
	return length_of(container) < 2 ? (Span){container.end, container.end}
									: (Span){container.start + 1, container.end - 1};
}

/* Takes the next name, member or element, and the separator after it. */
static inline Span
take_item(Span *rest)
{
	const char *at = rest->start;
	Span item;

	for (int depth = 0; at < rest->end && (depth > 0 || (*at != ',' && *at != ':')); at++)
	{
		if (*at != '"')
		{
			depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
			continue;
		}
		while (++at < rest->end - 1 && *at != '"')
			at += *at == '\\';
		at = Min(at, rest->end - 1);
	}
	item = (Span){rest->start, at};
	rest->start = at + Min(rest->end - at, 2);
	return item;
}

static bool
find_member(Span object, Span name, Span *member)
{
	if (!starts_with(object, '{'))
		return false;
	for (Span rest = contents_of(object); rest.start < rest.end;)
	{
		bool found = are_same(take_item(&rest), name);

		*member = take_item(&rest);
		if (found)
			return true;
	}
	return false;
}

/* 2.50 equals 2.5, and 2.0 equals 2. */
static Span
without_trailing_zeros(Span scalar)
{
	const char *point =
		starts_with(scalar, '"') ? NULL : memchr(scalar.start, '.', length_of(scalar));
	Span kept = {scalar.start, point != NULL ? point : scalar.end};

	for (const char *at = kept.end; at < scalar.end; at++)
		if (*at != '0' && *at != '.')
			kept.end = at + 1;
	return kept;
}

static bool contains(Span value, Span pattern);

static bool
an_element_contains(Span array, Span pattern)
{
	for (Span rest = contents_of(array); rest.start < rest.end;)
		if (contains(take_item(&rest), pattern))
			return true;
	return false;
}

static bool
contains(Span value, Span pattern)
{
	bool is_object = starts_with(pattern, '{');

	if (!is_object && !starts_with(pattern, '['))
		return are_same(without_trailing_zeros(value), without_trailing_zeros(pattern));
	if (!starts_with(value, *pattern.start))
		return false;
	check_stack_depth();
	for (Span rest = contents_of(pattern); rest.start < rest.end;)
	{
		Span item = take_item(&rest);
		Span member;

		CHECK_FOR_INTERRUPTS();
		if (is_object ? !find_member(value, item, &member) || !contains(member, take_item(&rest))
					  : !an_element_contains(value, item))
			return false;
	}
	return true;
}

CedJsonPattern
ced_json_pattern(const ProtobufCBinaryData *stored)
{
	Span part = stored_value(stored->data, stored->len);
	Span rest = contents_of(part);
	Span name = take_item(&rest);
	Span member = take_item(&rest);
	CedJsonPattern pattern = {.stored = stored};

	if (starts_with(part, '{') && length_of(member) > 0 &&
		without_trailing_zeros(member).end > name.end && !starts_with(member, '{') &&
		!starts_with(member, '['))
	{
		pattern.clue = name.start;
		pattern.clue_length = without_trailing_zeros(member).end - name.start;
		pattern.colon = length_of(name);
	}
	return pattern;
}

static bool
has_clue(Span value, const CedJsonPattern *pattern)
{
	size_t after = pattern->clue_length - pattern->colon;

	if (length_of(value) < pattern->clue_length)
		return false;
	for (const char *at = value.start + pattern->colon;
		 (at = memchr(at, ':', value.end - after + 1 - at)) != NULL; at++)
		if (at[after - 1] == pattern->clue[pattern->clue_length - 1] &&
			memcmp(at - pattern->colon, pattern->clue, pattern->clue_length) == 0)
			return true;
	return false;
}

bool
ced_json_contains(const bytea *value, const CedJsonPattern *pattern)
{
	Span whole = stored_value(VARDATA(value), ced_entry_length(value));
	Span part = stored_value(pattern->stored->data, pattern->stored->len);

	if (pattern->clue != NULL && !has_clue(whole, pattern))
		return false;

	/* At the top alone, an array contains a bare scalar. */
	if (starts_with(whole, '[') && !starts_with(part, '[') && !starts_with(part, '{'))
		return an_element_contains(whole, part);
	return contains(whole, part);
}

/* Only control characters are written as \u00XX. */
static void
append_unescaped(StringInfo out, Span string)
{
	static const char letters[] = "bfnrt";
	static const char controls[] = "\b\f\n\r\t";

	for (const char *at = string.start; at < string.end; at++)
	{
		char byte = *at;

		if (byte == '\\' && string.end - at >= 6 && at[1] == 'u')
		{
			byte = (char) strtol((char[]){at[4], at[5], '\0'}, NULL, 16);
			at += 5;
		}
		else if (byte == '\\' && string.end - at >= 2)
		{
			const char *letter = strchr(letters, *++at);

			byte = (char) (letter != NULL ? controls[letter - letters] : *at);
		}
		appendStringInfoCharMacro(out, byte);
	}
}

/* Leaves the stored form of the member in "out".  Returns false if that is NULL. */
static bool
get_member(const Ced__Expr *node, const bytea *object, StringInfo out)
{
	const char *name = (const char *) node->constant->data.data;
	Span member;

	resetStringInfo(out);
	if (!find_member(stored_value(VARDATA(object), ced_entry_length(object)),
					 (Span){name, name + node->constant->data.len}, &member) ||
		(node->type == TEXTOID && starts_with(member, 'n')))
		return false;
	if (node->type == JSONBOID)
		appendStringInfoCharMacro(out, VERSION_BYTE);
	if (node->type == TEXTOID && starts_with(member, '"'))
		append_unescaped(out, contents_of(member));
	else
		appendBinaryStringInfo(out, member.start, (int) length_of(member));
	return true;
}

static bool
json_get_accepts(const Ced__Expr *node, Oid a, Oid b)
{
	return node->n_args == 1 && a == JSONBOID &&
		   (node->type == JSONBOID || node->type == TEXTOID) && node->constant != NULL &&
		   node->constant->data.len > 0;
}

/*
 * Remembers a result for each code of one page, so that an entry is worked on
 * once.  Codes that share a place take turns.
 */
typedef struct Memo
{
	uint32 codes[CED_PAGE_ROWS]; /* plus 1 */
	uint16 rows[CED_PAGE_ROWS];
} Memo;

/* An earlier row with the same code, or else the row itself. */
static inline int
recall(Memo *deletions, uint32 code, int row)
{
	uint32 place = code % CED_PAGE_ROWS;

	if (deletions->codes[place] != code + 1)
	{
		deletions->codes[place] = code + 1;
		deletions->rows[place] = row;
	}
	return deletions->rows[place];
}

static void
json_get_apply(CedComputed *computed, CedVector *a, CedVector *b)
{
	CedVector *result = computed->result;
	CedDictionary *dictionary = &computed->strings.dictionary;
	uint32 *codes = ced_computed_narrow(result, 0);
	uint64 generation = dictionary->generation;
	uint32 count = dictionary->count;
	Memo deletions = {0};
	StringInfoData member;

	if (count > MAX_KEPT_STRINGS ||
		ced_dictionary_memory(&computed->strings) > (size_t) work_mem * 256)
	{
		ced_dictionary_clear(&computed->strings);
		count = PG_UINT32_MAX;
	}
	initStringInfo(&member);
	ced_foreach_row(row, &result->valid)
	{
		int earlier = recall(&deletions, (uint32) ced_vector_integer(a, row), row);

		if (earlier < row ? ced_vector_isnull(result, earlier)
						  : !get_member(computed->node, ced_vector_entry(a, row), &member))
			ced_computed_set_null(result, row);
		else
			codes[row] = earlier < row
							 ? codes[earlier]
							 : ced_dictionary_add(&computed->strings, member.data, member.len);
	}
	pfree(member.data);
	dictionary->generation = generation + (dictionary->count != count);
	result->dictionary = dictionary;
}

const CedOperation ced_json_get_operation = {json_get_accepts, json_get_apply, NULL};

static bool
parse_accepts(const Ced__Expr *node, Oid a, Oid b)
{
	return node->n_args == 1 && a == TEXTOID &&
		   (node->type == INT4OID || node->type == INT8OID || node->type == FLOAT8OID);
}

/* Reads the spellings that mean the same to every version of PostgreSQL. */
static bool
parse_plain_number(Oid type, const char *string, int64 *number)
{
	const char *alphabet = type == FLOAT8OID ? "0123456789+-.eE" : "0123456789+-";
	char *end;

	if (string[strspn(string, alphabet)] != '\0' && strcmp(string, "NaN") != 0)
		return false;
	errno = 0;
	*number = type == FLOAT8OID ? ced_float_bits(strtod(string, &end)) : strtoll(string, &end, 10);
	return errno == 0 && end > string && *end == '\0' &&
		   (type != INT4OID || *number == (int32) *number);
}

/*
 * Others, such as 0x10 and 1_000, are up to the version that runs the statement, which
 * is the node's constant.  A cloud of another version fails, and the edge takes over.
 */
static int64
parse_unusual_number(const Ced__Expr *node, const char *string)
{
	Oid type = node->type;
	Datum number;

	if (ced_fail_if_ahead())
		return 0;
	if (node->constant == NULL || node->constant->number != PG_MAJORVERSION_NUM)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("a text may spell another number in the edge's version of PostgreSQL"));
	number = DirectFunctionCall1(type == INT4OID ? int4in : (type == INT8OID ? int8in : float8in),
								 CStringGetDatum(string));
	return type == INT4OID ? DatumGetInt32(number) : DatumGetInt64(number);
}

static int64
parse_number(const Ced__Expr *node, const bytea *text)
{
	char *string = pnstrdup(VARDATA(text), ced_entry_length(text));
	int64 number;

	if (!parse_plain_number(node->type, string, &number))
		number = parse_unusual_number(node, string);
	pfree(string);
	return number;
}

static void
parse_apply(CedComputed *computed, CedVector *a, CedVector *b)
{
	CedVector *result = computed->result;
	Memo deletions = {0};

	ced_foreach_row(row, &result->valid)
	{
		int earlier = recall(&deletions, (uint32) ced_vector_integer(a, row), row);

		result->keys[row] = earlier < row ? result->keys[earlier]
										  : parse_number(computed->node, ced_vector_entry(a, row));
		result->floats[row] = ced_bits_float(result->keys[row]);
	}
}

const CedOperation ced_parse_operation = {parse_accepts, parse_apply, NULL};
