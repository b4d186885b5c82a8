/*
 * ranges.c
 *		Turns comparisons with constants into ranges of keys.
 *
 * Between different types, we do not imitate PostgreSQL's conversions.  We find
 * the keys at which the outcome can change, and ask its own comparison function
 * about each stretch between them.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "utils/date.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "engine/window.h"
#include "plan/ranges.h"

typedef struct Range
{
	int64 low;
	int64 high;
} Range;

typedef struct Comparison
{
	Oid type;
	CedDigits digits;
	Oid constant_type;
	Datum constant;
	FmgrInfo compare;
	Range finite; /* the keys of the type's finite values */
} Comparison;

bool
ced_ranges_support(Oid type, Oid constant_type)
{
	if (ced_is_integer_type(type))
		return ced_is_integer_type(constant_type) || constant_type == NUMERICOID;
	if (ced_is_datetime_type(type))
		return ced_is_datetime_type(constant_type);
	if (ced_type_kind(type) == CED_FLOAT)
		return ced_type_kind(constant_type) == CED_FLOAT;
	return type == BOOLOID && constant_type == BOOLOID;
}

static void
add_range(StringInfo ranges, int64 low, int64 high)
{
	Range range = {low, high};

	Assert(low <= high);
	CED_APPEND(ranges, range);
}

static void
add_around(StringInfo ranges, uint32 outcomes, Range equal)
{
	if ((outcomes & CED_LESS) && equal.low > PG_INT64_MIN)
		add_range(ranges, PG_INT64_MIN, equal.low - 1);
	if (outcomes & CED_EQUAL)
		add_range(ranges, equal.low, equal.high);
	if ((outcomes & CED_GREATER) && equal.high < PG_INT64_MAX)
		add_range(ranges, equal.high + 1, PG_INT64_MAX);
}

static Datum
numeric_at(CedDigits digits, int64 key)
{
	if (digits.scale < 0 || (key != CED_DECIMAL_NAN && (key != PG_INT64_MIN || !digits.infinite)))
		return ced_decimal_datum(key, Max(digits.scale, 0));
	return DirectFunctionCall1(float8_numeric,
							   Float8GetDatum(digits.infinite ? (double) key * INFINITY : NAN));
}

static uint32
outcome_at(Comparison *comparison, int64 key)
{
	Datum value;
	int32 order;

	if (comparison->constant_type == NUMERICOID)
		value = numeric_at(comparison->digits, key);
	else if (comparison->type == DATEOID)
		value = DateADTGetDatum(key < comparison->finite.low	? DATEVAL_NOBEGIN
								: key > comparison->finite.high ? DATEVAL_NOEND
																: (DateADT) key);
	else
		value = TimestampGetDatum(key < comparison->finite.low	  ? DT_NOBEGIN
								  : key > comparison->finite.high ? DT_NOEND
																  : key);
	order = DatumGetInt32(FunctionCall2(&comparison->compare, value, comparison->constant));
	return order < 0 ? CED_LESS : (order == 0 ? CED_EQUAL : CED_GREATER);
}

/* The first finite key whose outcome is at least "outcome", or else the last. */
static int64
bisect(Comparison *comparison, uint32 outcome)
{
	Range range = comparison->finite;

	while (range.low < range.high)
	{
		int64 middle = (int64) (((int128) range.low + range.high) >> 1);

		if (outcome_at(comparison, middle) < outcome)
			range.low = middle + 1;
		else
			range.high = middle;
	}
	return range.low;
}

/* Around a change of the clocks, a later reading can be an earlier instant. */
static void
add_clock_changes(StringInfo starts, TimestampTz instant)
{
	const int64 reach = 3 * USECS_PER_DAY;

	for (int64 from = Max(instant - reach, MIN_TIMESTAMP), until; from < instant + reach;
		 from = until)
	{
		int64 offset = ced_zone_offset(session_timezone, from, &until);
		int64 readings[] = {from + offset, instant + offset, instant + offset + 1,
							Min(until, instant + reach) + offset};

		CED_APPEND(starts, readings);
	}
}

static void
add_by_asking(StringInfo ranges, uint32 outcomes, Comparison *comparison)
{
	int64 known[] = {PG_INT64_MIN, comparison->finite.low,
					 comparison->finite.high + (comparison->finite.high < PG_INT64_MAX),
					 bisect(comparison, CED_EQUAL), bisect(comparison, CED_GREATER)};
	StringInfoData list;
	const int64 *starts;
	size_t count;

	initStringInfo(&list);
	CED_APPEND(&list, known);
	if (comparison->type == TIMESTAMPOID && comparison->constant_type == TIMESTAMPTZOID &&
		!TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(comparison->constant)))
		add_clock_changes(&list, DatumGetTimestampTz(comparison->constant));
	starts = (const int64 *) list.data;
	count = list.len / sizeof(int64);
	qsort(list.data, count, sizeof(int64), ced_compare_keys);

	for (size_t i = 0; i < count; i++)
		if ((i + 1 == count || starts[i] < starts[i + 1]) &&
			(outcome_at(comparison, starts[i]) & outcomes))
			add_range(ranges, starts[i], i + 1 < count ? starts[i + 1] - 1 : PG_INT64_MAX);
}

static void
add_across_types(StringInfo ranges, Oid type, CedDigits digits, uint32 outcomes, Oid constant_type,
				 Datum constant)
{
	Comparison comparison = {type, digits, constant_type, constant,
							 .finite = {MIN_TIMESTAMP, END_TIMESTAMP - 1}};
	Oid left = constant_type == NUMERICOID ? NUMERICOID : type;
	Oid family = lookup_type_cache(left, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	if (left == NUMERICOID)
		comparison.finite = (Range){PG_INT64_MIN, PG_INT64_MAX};
	else if (left == DATEOID)
		comparison.finite = (Range){DATETIME_MIN_JULIAN - POSTGRES_EPOCH_JDATE,
									DATE_END_JULIAN - POSTGRES_EPOCH_JDATE - 1};
	fmgr_info(get_opfamily_proc(family, left, constant_type, BTORDER_PROC), &comparison.compare);
	add_by_asking(ranges, outcomes, &comparison);
}

static void
add_between(StringInfo ranges, Oid type, const RangeBound *lower, const RangeBound *upper)
{
	int128 low = lower->infinite ? PG_INT64_MIN
								 : (int128) ced_datum_number(type, lower->val) + !lower->inclusive;
	int128 high = upper->infinite ? PG_INT64_MAX
								  : (int128) ced_datum_number(type, upper->val) - !upper->inclusive;

	if (low <= high)
		add_range(ranges, (int64) low, (int64) high);
}

static void
add_within(StringInfo ranges, Oid type, Oid range_type, Datum constant)
{
	RangeBound lower;
	RangeBound upper;
	bool empty;

	if (type_is_multirange(range_type))
	{
		const MultirangeType *all = DatumGetMultirangeTypeP(constant);
		TypeCacheEntry *parts = lookup_type_cache(range_type, TYPECACHE_MULTIRANGE_INFO)->rngtype;

		for (uint32 i = 0; i < all->rangeCount; i++)
		{
			multirange_get_bounds(parts, all, i, &lower, &upper);
			add_between(ranges, type, &lower, &upper);
		}
		return;
	}
	range_deserialize(lookup_type_cache(range_type, TYPECACHE_RANGE_INFO),
					  DatumGetRangeTypeP(constant), &lower, &upper, &empty);
	if (!empty)
		add_between(ranges, type, &lower, &upper);
}

void
ced_ranges_add(StringInfo ranges, Oid type, CedDigits digits, uint32 outcomes, Oid constant_type,
			   Datum constant)
{
	int64 number = ced_datum_number(constant_type, constant);

	if (outcomes == CED_WITHIN)
		add_within(ranges, type, constant_type, constant);
	else if (ced_type_kind(type) == CED_FLOAT)
	{
		double value = ced_bits_float(number);

		add_around(ranges, outcomes,
				   value == 0 ? (Range){ced_float_key(-0.0), 0}
							  : (Range){ced_float_key(value), ced_float_key(value)});
	}
	else if (type == constant_type || ced_is_integer_type(constant_type))
		add_around(ranges, outcomes, (Range){number, number});
	else
		add_across_types(ranges, type, digits, outcomes, constant_type, constant);
}

void
ced_ranges_finish(StringInfo ranges, bool complement, Ced__Predicate *predicate)
{
	Range *items = (Range *) ranges->data;
	size_t count = ranges->len / sizeof(Range);
	int128 uncovered = PG_INT64_MIN; /* the first key above all ranges so far */
	StringInfoData out;

	initStringInfo(&out);
	qsort(items, count, sizeof(Range), ced_compare_keys);
	for (size_t i = 0; i < count;)
	{
		Range joined = items[i];

		for (; i < count && items[i].low <= (int128) joined.high + 1; i++)
			joined.high = Max(joined.high, items[i].high);
		if (!complement)
			add_range(&out, joined.low, joined.high);
		else if (uncovered < joined.low)
			add_range(&out, (int64) uncovered, joined.low - 1);
		uncovered = (int128) joined.high + 1;
	}
	if (complement && uncovered <= PG_INT64_MAX)
		add_range(&out, (int64) uncovered, PG_INT64_MAX);
	predicate->bounds = (int64 *) out.data;
	predicate->n_bounds = out.len / sizeof(int64);
}
