/*
 * comparison.c
 *		Checks operators, and gives Datums their codes.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "plan/spec_builder.h"
#include "upper/comparison.h"

typedef struct Code
{
	Datum value;
	uint32 hash;
	uint32 code;
	char status;
} Code;

static uint32
hash_datum(CedComparison *key, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(key->scratch);
	Datum hash = FunctionCall1Coll(&key->hash, key->collation, value);

	MemoryContextReset(MemoryContextSwitchTo(caller));
	return DatumGetUInt32(hash);
}

#define SH_PREFIX codes
#define SH_ELEMENT_TYPE Code
#define SH_KEY_TYPE Datum
#define SH_KEY value
#define SH_HASH_KEY(table, datum) hash_datum((table)->private_data, datum)
#define SH_EQUAL(table, a, b) ced_datums_equal((table)->private_data, (int64) (a), (int64) (b))
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

bool
ced_can_equate(Oid equality, Oid left_type, Oid right_type)
{
	CedCarrier left = ced_carrier(left_type);
	CedCarrier right = ced_carrier(right_type);
	Oid inputs[2];

	op_input_types(equality, &inputs[0], &inputs[1]);
	if (left.is_datum || right.is_datum)
		return left.is_datum && right.is_datum && inputs[0] == inputs[1] &&
			   op_hashjoinable(equality, left_type) && op_strict(equality);
	if (strcmp(ced_builtin_operator(equality), "=") != 0 || inputs[0] != left.type ||
		inputs[1] != right.type)
		return false;
	return left.type == right.type ||
		   (ced_is_integer_type(left.type) && ced_is_integer_type(right.type)) ||
		   (ced_type_kind(left.type) == CED_FLOAT && ced_type_kind(right.type) == CED_FLOAT);
}

bool
ced_can_order(Oid ordering, Oid type)
{
	Oid equality = get_equality_op_for_ordering_op(ordering, NULL);
	const TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	return OidIsValid(equality) && ced_can_equate(equality, type, type) &&
		   (ced_carrier(type).is_datum || ordering == entry->lt_opr || ordering == entry->gt_opr);
}

void
ced_comparison_init(CedComparison *key, int column, Oid type, Oid equality, Oid collation)
{
	Oid hash;

	*key = (CedComparison){.column = column, .carrier = ced_carrier(type), .collation = collation};
	key->is_float = ced_type_kind(key->carrier.type) == CED_FLOAT;
	if (!key->carrier.is_datum)
		return;
	if (!get_op_hash_functions(equality, &hash, NULL))
		elog(ERROR, "operator %u has no hash function", equality);
	fmgr_info(get_opcode(equality), &key->equal);
	fmgr_info(hash, &key->hash);
	key->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "ced comparison", ALLOCSET_SMALL_SIZES);
	key->memory = AllocSetContextCreate(CurrentMemoryContext, "ced codes", ALLOCSET_SMALL_SIZES);
}

void
ced_comparison_init_order(CedComparison *key, int column, Oid type, Oid ordering, Oid collation,
						  bool nulls_first)
{
	bool descends;
	Oid equality = get_equality_op_for_ordering_op(ordering, &descends);

	ced_comparison_init(key, column, type, equality, collation);
	key->descends = descends;
	key->nulls_first = nulls_first;
	key->order = (SortSupportData){.ssup_cxt = CurrentMemoryContext, .ssup_collation = collation};
	if (key->carrier.is_datum)
		PrepareSortSupportFromOrderingOp(ordering, &key->order);
}

bool
ced_datums_equal(CedComparison *key, int64 a, int64 b)
{
	MemoryContext caller = MemoryContextSwitchTo(key->scratch);
	Datum equal = FunctionCall2Coll(&key->equal, key->collation, (Datum) a, (Datum) b);

	MemoryContextReset(MemoryContextSwitchTo(caller));
	return DatumGetBool(equal);
}

int64
ced_comparison_code(CedComparison *key, Datum value, bool add)
{
	Code *entry;
	bool found;

	if (key->codes == NULL)
		key->codes = codes_create(key->memory, 16, key);
	if (!add)
		return (entry = codes_lookup(key->codes, value)) != NULL ? (int64) entry->code : -1;
	entry = codes_insert(key->codes, value, &found);
	if (!found)
	{
		MemoryContext caller = MemoryContextSwitchTo(key->memory);

		key->values = ced_reserve(key->values, sizeof(Datum), &key->capacity, key->ncodes + 1);
		entry->code = key->ncodes++;
		entry->value = key->values[entry->code] =
			datumCopy(value, key->carrier.by_value, key->carrier.length);
		MemoryContextSwitchTo(caller);
	}
	return entry->code;
}

void
ced_comparison_forget(CedComparison *key)
{
	if (key->codes == NULL)
		return;
	MemoryContextReset(key->memory);
	key->codes = NULL;
	key->values = NULL;
	key->ncodes = 0;
}

CED_VECTORISED static void
mark_different_words(const int64 *words, uint32 count, bool *restrict changes)
{
	for (uint32 i = 0; i < count; i++)
		changes[i] |= words[i] != words[i + 1];
}

void
ced_mark_changes(CedComparison *keys, int nkeys, const CedRowStore *store, uint32 first, uint32 end,
				 bool *changes)
{
	Assert(first > 0 && first <= end && end <= store->count);
	memset(changes, false, end - first);
	for (CedComparison *key = keys; key < keys + nkeys; key++)
	{
		const int64 *words = store->columns[key->column].words;
		const bool *nulls = store->columns[key->column].nulls;

		for (uint32 row = first; nulls != NULL && row < end; row++)
			changes[row - first] |= nulls[row] != nulls[row - 1];
		if (!key->carrier.is_datum && !key->is_float)
			mark_different_words(words + first - 1, end - first, changes);
		else
			for (uint32 row = first; row < end; row++)
				if (!changes[row - first] && !ced_words_equal(key, words[row - 1], words[row]))
					changes[row - first] = true;
	}
}
