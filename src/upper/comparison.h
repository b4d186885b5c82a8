/*
 * comparison.h
 *		When two words of a column are equal, and which comes first.
 *
 * Numbers are compared as integers.  Datums go through their type's own functions, but as
 * seldom as may be: each distinct value gets a code, and the codes stand in for the values.
 */
#ifndef CED_COMPARISON_H
#define CED_COMPARISON_H

#include "utils/sortsupport.h"

#include "upper/row_store.h"

typedef struct CedComparison
{
	int column;
	CedCarrier carrier;
	bool is_float;
	bool descends;
	bool nulls_first;
	Oid collation;

	/* For Datums */
	FmgrInfo equal;
	FmgrInfo hash;
	SortSupportData order;
	MemoryContext scratch; /* for one call of a function */
	MemoryContext memory;  /* of the codes */
	struct codes_hash *codes;
	Datum *values; /* by code */
	uint32 ncodes;
	uint32 capacity;
} CedComparison;

/* Whether the operator can serve for values of these types. */
extern bool ced_can_equate(Oid equality, Oid left_type, Oid right_type);
extern bool ced_can_order(Oid ordering, Oid type);

/* Lives in the current context.  With an ordering operator, its equality is implied. */
extern void ced_comparison_init(CedComparison *key, int column, Oid type, Oid equality,
								Oid collation);
extern void ced_comparison_init_order(CedComparison *key, int column, Oid type, Oid ordering,
									  Oid collation, bool nulls_first);

/* The code of a Datum.  If it has none yet, it gets the next with "add", and is -1 without. */
extern int64 ced_comparison_code(CedComparison *key, Datum value, bool add);
extern void ced_comparison_forget(CedComparison *key);

static inline size_t
ced_comparison_memory(const CedComparison *key)
{
	return key->codes != NULL ? MemoryContextMemAllocated(key->memory, false) : 0;
}

/* For a number: an integer that is equal, and sorts, as it does. */
static inline int64
ced_plain_word(bool is_float, int64 word)
{
	return is_float ? ced_comparable_key(true, ced_float_key(ced_bits_float(word))) : word;
}

static inline uint64
ced_hash_word(uint64 hash, int64 word)
{
	hash = (hash ^ (uint64) word) * UINT64CONST(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

extern bool ced_datums_equal(CedComparison *key, int64 a, int64 b);

static inline bool
ced_words_equal(CedComparison *key, int64 a, int64 b)
{
	if (a == b)
		return true;
	if (key->carrier.is_datum)
		return ced_datums_equal(key, a, b);
	return key->is_float && ced_plain_word(true, a) == ced_plain_word(true, b);
}

static inline int
ced_words_compare(CedComparison *key, int64 a, bool a_isnull, int64 b, bool b_isnull)
{
	if (unlikely(a_isnull || b_isnull))
		return key->nulls_first ? b_isnull - a_isnull : a_isnull - b_isnull;
	if (a == b)
		return 0;
	if (key->carrier.is_datum)
		return ApplySortComparator((Datum) a, false, (Datum) b, false, &key->order);
	a = ced_plain_word(key->is_float, a);
	b = ced_plain_word(key->is_float, b);
	return key->descends ? (a < b) - (a > b) : (a > b) - (a < b);
}

/*
 * For each stored row in [first, end), where "first" is not 0: whether it differs from the row
 * before in any of the keys.  "changes" starts with that of "first".
 */
extern void ced_mark_changes(CedComparison *keys, int nkeys, const CedRowStore *store, uint32 first,
							 uint32 end, bool *changes);

#endif
