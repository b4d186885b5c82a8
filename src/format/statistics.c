/*
 * statistics.c
 *		Computes the statistics of pages and chunks, and stores them.
 *
 * A tight entry is items, and leaves out what the one before it tells.
 */
#include "postgres.h"

#include "common/int.h"

#include "format/items.h"
#include "format/page.h"

static int64
float_sum_number(double sum)
{
	/* The bits of -0 are CED_NO_SUM too, which merely costs a look at the page. */
	return isfinite(sum) ? ced_float_bits(sum) : CED_NO_SUM;
}

void
ced_stats_merge(CedStats *total, const CedStats *part, CedKind kind)
{
	if (total->nvalues == 0)
	{
		total->min = part->min;
		total->max = part->max;
		total->sum = part->sum;
	}
	else if (part->nvalues > 0)
	{
		total->min = Min(total->min, part->min);
		total->max = Max(total->max, part->max);
		if (total->sum != CED_NO_SUM && part->sum != CED_NO_SUM && kind == CED_FLOAT)
			total->sum = float_sum_number(ced_bits_float(total->sum) + ced_bits_float(part->sum));
		else if (total->sum == CED_NO_SUM || part->sum == CED_NO_SUM ||
				 pg_add_s64_overflow(total->sum, part->sum, &total->sum))
			total->sum = CED_NO_SUM;
	}
	total->nvalues += part->nvalues;
}

/* Its callers give constants for the last two arguments. */
static pg_attribute_always_inline void
measure(const CedPageValues *page, CedStats *stats, bool is_float, bool has_nulls)
{
	int64 min = PG_INT64_MAX;
	int64 max = PG_INT64_MIN;
	int128 integer_sum = 0;
	double float_sum = -0.0;

	for (int i = 0; i < page->nrows; i++)
	{
		int64 key = page->numbers[i];

		if (has_nulls && !ced_bit_test(page->valid.words, i))
			continue;
		if (is_float)
		{
			float_sum += ced_bits_float(key);
			key = ced_float_key(ced_bits_float(key));
		}
		else
			integer_sum += key;
		min = Min(min, key);
		max = Max(max, key);
	}
	stats->min = min;
	stats->max = max;
	if (is_float)
		stats->sum = float_sum_number(float_sum);
	else
		stats->sum = integer_sum == (int64) integer_sum ? (int64) integer_sum : CED_NO_SUM;
}

CED_VECTORISED void
ced_page_measure(const CedPageValues *page, CedKind kind, CedStats *stats)
{
	if (ced_kernels->count(&page->valid, 0, page->nrows) < page->nrows)
		measure(page, stats, kind == CED_FLOAT, true);
	else if (kind == CED_FLOAT)
		measure(page, stats, true, false);
	else
		measure(page, stats, false, false);
}

static void
put_key(StringInfo out, Oid type, int64 key, int64 likely)
{
	CedKind kind = ced_type_kind(type);

	if (key == likely)
		ced_item_put(out, CED_ITEM_ABSENT, 0);
	else
		ced_item_put_number(out, type,
							kind == CED_FLOAT ? ced_key_number(kind, key)
											  : (int64) ((uint64) key - (uint64) likely));
}

static int64
take_key(CedCursor *in, Oid type, int64 likely)
{
	CedKind kind = ced_type_kind(type);
	uint64 item;
	int tag = ced_item_take(in, &item);
	int64 number = ced_item_number(type, tag, item);

	if (tag == CED_ITEM_ABSENT)
		return likely;
	return kind == CED_FLOAT ? ced_number_key(kind, number)
							 : (int64) ((uint64) number + (uint64) likely);
}

/* What the sum is if all values are the least */
static int64
likely_sum(const CedStats *entry, Oid type)
{
	if (ced_type_kind(type) == CED_FLOAT)
		return ced_float_bits(ced_key_float(entry->min) * entry->nvalues);
	return (int64) ((uint64) entry->min * entry->nvalues);
}

void
ced_stats_append(StringInfo out, const CedStats *entries, int count, Oid type, bool tight)
{
	CedStats before = {.nvalues = CED_PAGE_ROWS};

	if (!tight)
		appendBinaryStringInfo(out, (const char *) entries, count * (int) sizeof(CedStats));
	for (const CedStats *entry = entries; tight && entry < entries + count; before = *entry++)
	{
		int64 sum = likely_sum(entry, type);

		put_key(out, INT8OID, entry->nvalues, before.nvalues);
		put_key(out, type, entry->min, before.min);
		put_key(out, type, entry->max, entry->min);
		if (ced_type_kind(type) != CED_FLOAT)
			put_key(out, type, entry->sum, sum);
		else if (entry->sum == sum && entry->min != CED_NAN_KEY)
			ced_item_put(out, CED_ITEM_ABSENT, 0);
		else
			ced_item_put_number(out, FLOAT8OID, entry->sum);
		put_key(out, INT8OID, entry->offset, before.offset + before.length);
		ced_item_put(out, CED_ITEM_PLAIN, entry->length);
		if (entry->length > 0)
			CED_APPEND(out, entry->crc);
	}
}

void
ced_stats_take_tight(CedCursor *in, CedStats *entries, int count, Oid type)
{
	CedStats before = {.nvalues = CED_PAGE_ROWS};

	for (CedStats *entry = entries; entry < entries + count; before = *entry++)
	{
		uint64 item;
		int tag;

		*entry = (CedStats){.nvalues = (uint32) take_key(in, INT8OID, before.nvalues)};
		entry->min = take_key(in, type, before.min);
		entry->max = take_key(in, type, entry->min);
		if (ced_type_kind(type) != CED_FLOAT)
			entry->sum = take_key(in, type, likely_sum(entry, type));
		else if ((tag = ced_item_take(in, &item)) == CED_ITEM_ABSENT)
			entry->sum = likely_sum(entry, type);
		else
			entry->sum = ced_item_number(FLOAT8OID, tag, item);
		entry->offset = (uint32) take_key(in, INT8OID, before.offset + before.length);
		ced_item_take(in, &item);
		entry->length = (uint32) item;
		if (entry->length > 0)
			CED_READ(in, entry->crc);
	}
}
