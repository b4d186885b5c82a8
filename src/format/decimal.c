/*
 * decimal.c
 *		Finds the digits of numerics.
 */
#include "postgres.h"

#include "port/pg_bswap.h"

#include "format/decimal.h"

/* In the send format */
#define SIGN_POSITIVE 0x0000
#define SIGN_NEGATIVE 0x4000
#define SIGN_NAN 0xC000

#define UNKNOWN PG_INT64_MIN

const int64 ced_powers_of_ten[] = {1,
								   10,
								   100,
								   1000,
								   10000,
								   100000,
								   1000000,
								   10000000,
								   100000000,
								   1000000000,
								   INT64CONST(10000000000),
								   INT64CONST(100000000000),
								   INT64CONST(1000000000000),
								   INT64CONST(10000000000000),
								   INT64CONST(100000000000000),
								   INT64CONST(1000000000000000),
								   INT64CONST(10000000000000000),
								   INT64CONST(100000000000000000),
								   INT64CONST(1000000000000000000)};

int64
ced_decimal_from_groups(const char *groups, int count, bool big_endian, int weight, int scale)
{
	int exponent = weight * CED_GROUP_DIGITS + scale; /* of the group's last digit */
	int128 digits = 0;

	for (int i = 0; i < count && exponent >= -CED_GROUP_DIGITS; i++, exponent -= CED_GROUP_DIGITS)
	{
		uint16 group;

		memcpy(&group, groups + i * sizeof(group), sizeof(group));
		if (big_endian)
			group = pg_ntoh16(group);
		if (exponent < 0)
		{
			uint32 unit = (uint32) ced_powers_of_ten[-exponent];

			digits += (group + unit / 2) / unit;
			break;
		}
		if (exponent > CED_DECIMAL_DIGITS)
			return -1;
		digits += (int128) group * ced_powers_of_ten[exponent];
	}
	return digits < ced_powers_of_ten[CED_DECIMAL_DIGITS] ? (int64) digits : -1;
}

int64
ced_decimal_parse(CedCursor in, int scale)
{
	struct
	{
		uint16 count;
		uint16 weight;
		uint16 sign;
		uint16 shown_scale;
	} header;
	uint16 sign;
	int count;
	int64 digits;

	CED_READ(&in, header);
	sign = pg_ntoh16(header.sign);
	count = pg_ntoh16(header.count);
	if (sign == SIGN_NAN)
		return CED_DECIMAL_NAN;
	digits = ced_decimal_from_groups(ced_cursor_take(&in, count * sizeof(uint16)), count, true,
									 (int16) pg_ntoh16(header.weight), scale);
	if (digits < 0 || (sign != SIGN_POSITIVE && sign != SIGN_NEGATIVE))
		ced_damaged(in.name, "A number does not fit its column.");
	return sign == SIGN_NEGATIVE ? -digits : digits;
}

CedDecimalConverter *
ced_decimal_converter(MemoryContext context, int scale)
{
	CedDecimalConverter *converter = MemoryContextAlloc(context, sizeof(CedDecimalConverter));

	Assert(scale >= 0 && scale <= CED_DECIMAL_DIGITS);
	*converter = (CedDecimalConverter){.scale = scale,
									   .strings = ced_vector_create(context, NUMERICOID),
									   .digits = MemoryContextAlloc(context, 0)};
	return converter;
}

void
ced_decimal_convert(CedDecimalConverter *converter, const char *name, CedVector *to)
{
	CedVector *strings = converter->strings;
	const CedDictionary *dictionary = strings->dictionary;
	const int64 *codes;

	if (ced_rows_empty(&strings->valid))
	{
		ced_vector_set_constant(to, strings->nrows, true, 0);
		return;
	}
	if (converter->generation != dictionary->generation)
	{
		converter->digits = repalloc_huge(converter->digits, dictionary->count * sizeof(int64));
		for (uint32 code = 0; code < dictionary->count; code++)
			converter->digits[code] = UNKNOWN;
		converter->generation = dictionary->generation;
	}

	codes = ced_vector_keys(strings);
	for (int row = 0; row < strings->nrows; row++)
	{
		int64 *digits = &converter->digits[codes[row]];

		if (*digits == UNKNOWN)
		{
			const bytea *entry = ced_dictionary_entry(dictionary, codes[row]);

			*digits = ced_decimal_parse((CedCursor){VARDATA(entry), ced_entry_length(entry), name},
										converter->scale);
		}
		to->keys[row] = *digits;
	}
	to->nrows = strings->nrows;
	to->has_nulls = strings->has_nulls;
	to->valid = strings->valid;
	to->narrow = to->has_floats = false;
	to->has_keys = true;
}
