/*
 * float.c
 *		Stores floats as integers, bit for bit.
 *
 * Sensors report decimals, so most values are some integer divided by a power
 * of ten (the idea of ALP, by Afroozeh, Kuffo and Boncz).  A page stores those
 * integers, and the few values that do not come back exactly as exceptions.
 * When they are many, it stores the bits of every value instead.
 */
#include "postgres.h"

#include "format/float.h"
#include "format/integer.h"

#define MAX_EXPONENT 18
#define RAW_BITS 0xff /* in place of an exponent */
#define PALETTE 0xfe
#define CORRECTED 0x20 /* added to an exponent */
#define SAMPLES 24
#define PALETTE_SLOTS (4 * CED_PAGE_ROWS)

/* Arithmetic on decimals leaves values this few floats away from one. */
#define NEAR_STEPS 8

/* Below this, digits and their differences are exact as doubles. */
#define MAX_DIGITS 0x1p51

#define EXCEPTION_BYTES (sizeof(uint16) + sizeof(int64))

static const double powers_of_ten[MAX_EXPONENT + 1] = {1e0,	 1e1,  1e2,	 1e3,  1e4,	 1e5,  1e6,
													   1e7,	 1e8,  1e9,	 1e10, 1e11, 1e12, 1e13,
													   1e14, 1e15, 1e16, 1e17, 1e18};

static inline bool
to_digits(Oid type, int64 number, int exponent, int64 *digits)
{
	double scaled = ced_bits_float(number) * powers_of_ten[exponent];

	if (!(fabs(scaled) < MAX_DIGITS))
		return false;
	*digits = (int64) (scaled + copysign(0.5, scaled));
	return ced_float_bits(ced_decimal_value(type, *digits, powers_of_ten[exponent])) == number;
}

/* The steps from a decimal to a value.  Any value is some steps from the digits of 0. */
static inline int64
correction(Oid type, int64 number, int exponent, int64 digits)
{
	return (int64) ((uint64) number - (uint64) ced_float_bits(ced_decimal_value(
										  type, digits, powers_of_ten[exponent])));
}

static inline bool
to_near_digits(Oid type, int64 number, int exponent, int64 *digits)
{
	*digits = 0;
	return to_digits(type, number, exponent, digits) ||
		   (type == FLOAT8OID &&
			(uint64) correction(type, number, exponent, *digits) + NEAR_STEPS <= 2 * NEAR_STEPS);
}

/* The exponent that takes the fewest bits for a sample of the page, or RAW_BITS. */
static int
choose_exponent(Oid type, const int64 *numbers, int n, bool near)
{
	int nsamples = Min(n, SAMPLES);
	int best_bits = nsamples * (type == FLOAT4OID ? 26 : 56);
	int best = RAW_BITS;

	for (int exponent = 0; exponent <= MAX_EXPONENT; exponent++)
	{
		int64 low = PG_INT64_MAX;
		int64 high = PG_INT64_MIN;
		int nexceptions = 0;
		int bits;

		for (int i = 0; i < nsamples; i++)
		{
			int64 digits;

			if ((near ? to_near_digits : to_digits)(type, numbers[i * n / nsamples], exponent,
													&digits))
			{
				low = Min(low, digits);
				high = Max(high, digits);
			}
			else
				nexceptions++;
		}
		if (nexceptions == nsamples)
			continue;
		bits = nexceptions * (int) EXCEPTION_BYTES * BITS_PER_BYTE +
			   nsamples * pg_leftmost_one_pos64((high - low) | 1);
		if (bits < best_bits)
		{
			best_bits = bits;
			best = exponent;
		}
		if (nexceptions == 0)
			break;
	}
	return best;
}

static void
encode_raw(StringInfo out, Oid type, const int64 *numbers, int n, CedPacking packing)
{
	int64 narrowed[CED_PAGE_ROWS];

	appendStringInfoChar(out, (char) RAW_BITS);
	if (type == FLOAT4OID)
	{
		for (int i = 0; i < n; i++)
		{
			float value = (float) ced_bits_float(numbers[i]);
			uint32 bits;

			memcpy(&bits, &value, sizeof(bits));
			narrowed[i] = bits;
		}
		numbers = narrowed;
	}
	ced_integers_encode(out, numbers, n, packing);
}

/* Returns whether all values were exact decimals. */
static bool
encode_decimals(StringInfo out, Oid type, const int64 *numbers, int n, CedPacking packing)
{
	int exponent = choose_exponent(type, numbers, n, false);
	int64 digits[CED_PAGE_ROWS];
	uint16 exceptions[CED_PAGE_ROWS];
	uint16 nexceptions = 0;
	int leading = 0; /* exceptions before the first decimal */

	for (int i = 0; i < n && exponent != RAW_BITS; i++)
		if (!to_digits(type, numbers[i], exponent, &digits[i]))
		{
			/* A neighbour's digits keep the range and the differences small. */
			if (leading == i)
				leading++;
			else
				digits[i] = digits[i - 1];
			exceptions[nexceptions++] = i;
		}
	if (exponent == RAW_BITS || nexceptions > n / 2)
	{
		encode_raw(out, type, numbers, n, packing);
		return false;
	}
	for (int i = 0; i < leading; i++)
		digits[i] = digits[leading];

	appendStringInfoChar(out, (char) exponent);
	ced_integers_encode(out, digits, n, packing);
	CED_APPEND(out, nexceptions);
	for (int i = 0; i < nexceptions; i++)
	{
		CED_APPEND(out, exceptions[i]);
		CED_APPEND(out, numbers[exceptions[i]]);
	}
	return nexceptions == 0;
}

/* Digits, then each value's steps from them.  Returns false if too many are not near a decimal. */
static bool
encode_corrected(StringInfo out, Oid type, const int64 *numbers, int n, CedPacking packing)
{
	int exponent = choose_exponent(type, numbers, n, true);
	int64 digits[CED_PAGE_ROWS];
	int64 steps[CED_PAGE_ROWS];
	int far = 0;

	for (int i = 0; i < n && exponent != RAW_BITS; i++)
	{
		if (!to_near_digits(type, numbers[i], exponent, &digits[i]))
		{
			digits[i] = i > 0 ? digits[i - 1] : digits[i];
			far++;
		}
		steps[i] = correction(type, numbers[i], exponent, digits[i]);
	}
	if (exponent == RAW_BITS || (far > n / 8 && packing != CED_TIGHT))
		return false;
	appendStringInfoChar(out, (char) (CORRECTED + exponent));
	ced_integers_encode(out, digits, n, packing);
	ced_integers_encode(out, steps, n, packing);
	return true;
}

/* A palette tells values apart by their bits, so that -0 and every NaN come back as they were. */
static inline uint32
find_slot(const CedPalette *palette, int64 number)
{
	uint32 slot =
		(uint32) (((uint64) number * UINT64CONST(0x9e3779b97f4a7c15)) >> 40) % PALETTE_SLOTS;

	while (palette->slots[slot] != 0 &&
		   ced_float_bits(palette->values[palette->slots[slot] - 1]) != number)
		slot = (slot + 1) % PALETTE_SLOTS;
	return slot;
}

static int
by_value(const void *a, const void *b)
{
	int64 left[] = {ced_float_key(*(const double *) a), ced_float_bits(*(const double *) a)};
	int64 right[] = {ced_float_key(*(const double *) b), ced_float_bits(*(const double *) b)};
	int which = left[0] == right[0];

	return (left[which] > right[which]) - (left[which] < right[which]);
}

CedPalette *
ced_palette_of(const CedBatchColumn *column, uint32 nrows, uint32 most)
{
	CedPalette *palette = palloc0(offsetof(CedPalette, slots) + PALETTE_SLOTS * sizeof(uint16));

	for (uint32 row = 0; row < nrows; row++)
	{
		uint32 slot = find_slot(palette, column->numbers[row]);

		if (column->nulls[row] || palette->slots[slot] != 0)
			continue;
		if (palette->count == most)
		{
			pfree(palette);
			return NULL;
		}
		palette->values[palette->count] = ced_bits_float(column->numbers[row]);
		palette->slots[slot] = ++palette->count;
	}

	qsort(palette->values, palette->count, sizeof(double), by_value);
	memset(palette->slots, 0, PALETTE_SLOTS * sizeof(uint16));
	for (uint32 code = 0; code < palette->count; code++)
		palette->slots[find_slot(palette, ced_float_bits(palette->values[code]))] = code + 1;
	return palette;
}

/* For a value that it has. */
static int
palette_code(const CedPalette *palette, int64 number)
{
	return palette->slots[find_slot(palette, number)] - 1;
}

static void
encode_codes(StringInfo out, const CedPalette *palette, const int64 *numbers, int n,
			 CedPacking packing)
{
	int64 codes[CED_PAGE_ROWS];

	for (int i = 0; i < n; i++)
		codes[i] = i > 0 && numbers[i] == numbers[i - 1] ? codes[i - 1]
														 : palette_code(palette, numbers[i]);
	appendStringInfoChar(out, (char) PALETTE);
	ced_integers_encode(out, codes, n, packing);
}

void
ced_floats_encode(StringInfo out, Oid type, const int64 *numbers, int n, const CedPalette *palette,
				  CedPacking packing)
{
	int start = out->len;
	int second;

	if (palette != NULL)
	{
		encode_codes(out, palette, numbers, n, packing);
		return;
	}
	if (encode_decimals(out, type, numbers, n, packing) || packing == CED_PLAIN ||
		type != FLOAT8OID)
		return;
	second = out->len;
	if (encode_corrected(out, type, numbers, n, packing))
		ced_keep_shorter(out, start, second, packing == CED_TIGHT ? 1 : (second - start) / 8);
}

/* The integers that the floats came from must no longer pass for their keys. */
static void
keep_only_floats(CedVector *vector)
{
	vector->narrow = false;
	vector->has_keys = false;
	vector->has_floats = true;
}

static void
decode_raw(CedVector *vector)
{
	if (vector->narrow)
		ced_kernels->widen(vector->offsets, vector->nrows, vector->base, vector->scale,
						   vector->keys);
	if (vector->type == FLOAT4OID)
		for (int i = 0; i < vector->nrows; i++)
		{
			uint32 bits = (uint32) vector->keys[i];
			float value;

			memcpy(&value, &bits, sizeof(value));
			vector->floats[i] = value;
		}
	else
		memcpy(vector->floats, vector->keys, vector->nrows * sizeof(double));
	keep_only_floats(vector);
}

static void
decode_codes(const CedPalette *palette, CedVector *vector, const char *name)
{
	if (palette == NULL || !ced_vector_has_codes_below(vector, palette->count))
		ced_damaged(name, "A page refers to a value that its palette lacks.");
	for (int i = 0; i < vector->nrows; i++)
		vector->floats[i] = palette->values[vector->base + vector->scale * vector->offsets[i]];
	keep_only_floats(vector);
}

static void
apply_corrections(CedCursor *in, CedVector *vector)
{
	ced_vector_floats(vector);
	ced_integers_decode(in, vector);
	if (vector->narrow)
		ced_kernels->widen(vector->offsets, vector->nrows, vector->base, vector->scale,
						   vector->keys);
	for (int i = 0; i < vector->nrows; i++)
		vector->floats[i] = ced_bits_float(
			(int64) ((uint64) ced_float_bits(vector->floats[i]) + (uint64) vector->keys[i]));
	keep_only_floats(vector);
}

void
ced_floats_decode(CedCursor *in, const CedPalette *palette, CedVector *vector)
{
	uint8 exponent;
	bool is_corrected;
	uint16 nexceptions;

	CED_READ(in, exponent);
	ced_integers_decode(in, vector);
	if (exponent == RAW_BITS)
	{
		decode_raw(vector);
		return;
	}
	if (exponent == PALETTE)
	{
		decode_codes(palette, vector, in->name);
		return;
	}
	is_corrected = exponent >= CORRECTED && vector->type == FLOAT8OID;
	exponent -= is_corrected ? CORRECTED : 0;
	if (exponent > MAX_EXPONENT)
		ced_damaged(in->name, "A page has an impossible exponent.");

	vector->divisor = powers_of_ten[exponent];
	if (!vector->narrow)
	{
		for (int i = 0; i < vector->nrows; i++)
			vector->floats[i] = ced_decimal_value(vector->type, vector->keys[i], vector->divisor);
		keep_only_floats(vector);
	}

	if (is_corrected)
	{
		apply_corrections(in, vector);
		return;
	}
	CED_READ(in, nexceptions);
	if (nexceptions > 0)
	{
		ced_vector_floats(vector);
		keep_only_floats(vector);
	}
	for (int i = 0; i < nexceptions; i++)
	{
		uint16 row;

		CED_READ(in, row);
		if (row >= vector->nrows)
			ced_damaged(in->name, "An exception lies outside its page.");
		CED_READ(in, vector->floats[row]);
	}
}
