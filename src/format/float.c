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
#define SAMPLES 24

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

/* The exponent that takes the fewest bits for a sample of the page, or RAW_BITS. */
static int
choose_exponent(Oid type, const int64 *numbers, int n)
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

			if (to_digits(type, numbers[i * n / nsamples], exponent, &digits))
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
encode_raw(StringInfo out, Oid type, const int64 *numbers, int n)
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
	ced_integers_encode(out, numbers, n);
}

void
ced_floats_encode(StringInfo out, Oid type, const int64 *numbers, int n)
{
	int exponent = choose_exponent(type, numbers, n);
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
		encode_raw(out, type, numbers, n);
		return;
	}
	for (int i = 0; i < leading; i++)
		digits[i] = digits[leading];

	appendStringInfoChar(out, (char) exponent);
	ced_integers_encode(out, digits, n);
	CED_APPEND(out, nexceptions);
	for (int i = 0; i < nexceptions; i++)
	{
		CED_APPEND(out, exceptions[i]);
		CED_APPEND(out, numbers[exceptions[i]]);
	}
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

void
ced_floats_decode(CedCursor *in, CedVector *vector)
{
	uint8 exponent;
	uint16 nexceptions;

	CED_READ(in, exponent);
	ced_integers_decode(in, vector);
	if (exponent == RAW_BITS)
	{
		decode_raw(vector);
		return;
	}
	if (exponent > MAX_EXPONENT)
		ced_damaged(in->name, "A page has an impossible exponent.");

	vector->divisor = powers_of_ten[exponent];
	if (!vector->narrow)
	{
		for (int i = 0; i < vector->nrows; i++)
			vector->floats[i] = ced_decimal_value(vector->type, vector->keys[i], vector->divisor);
		keep_only_floats(vector);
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
