/*
 * items.c
 *		A float is stored as its decimal digits if that gives it back.
 */
#include "postgres.h"

#include <math.h>

#include "port/pg_bswap.h"

#include "format/decimal.h"
#include "format/items.h"
#include "format/vector.h"

void
ced_item_put(StringInfo out, int tag, uint64 number)
{
	int length = CED_PIECES(ced_bit_width(number), BITS_PER_BYTE);

	appendStringInfoCharMacro(out, (char) (tag << 4 | length));
	appendBinaryStringInfo(out, (const char *) &number, length);
}

int
ced_item_take(CedCursor *in, uint64 *number)
{
	uint8 head;

	CED_READ(in, head);
	if ((head & 15) > sizeof(uint64))
		ced_damaged(in->name, "A value has an impossible length.");
	*number = 0;
	ced_cursor_copy(in, number, head & 15);
	return head >> 4;
}

static inline int64
float_from(Oid type, int64 digits, int exponent)
{
	return ced_float_bits(ced_decimal_value(type, digits, (double) ced_powers_of_ten[exponent]));
}

bool
ced_item_digits(Oid type, int64 bits, int exponent, int64 *digits)
{
	double scaled = rint(ced_bits_float(bits) * (double) ced_powers_of_ten[exponent]);

	*digits = fabs(scaled) < 1e15 ? (int64) scaled : 0;
	return float_from(type, *digits, exponent) == bits;
}

static void
put_float(StringInfo out, Oid type, int64 bits)
{
	int64 digits;

	for (int exponent = 0; exponent <= CED_ITEM_MAX_EXPONENT; exponent++)
		if (ced_item_digits(type, bits, exponent, &digits))
		{
			ced_item_put(out, exponent, ced_zigzag(digits));
			return;
		}
	ced_item_put(out, CED_ITEM_PLAIN, pg_bswap64((uint64) bits));
}

void
ced_item_put_number(StringInfo out, Oid type, int64 number)
{
	if (ced_type_kind(type) == CED_FLOAT)
		put_float(out, type, number);
	else
		ced_item_put(out, CED_ITEM_PLAIN, ced_zigzag(number));
}

int64
ced_item_number(Oid type, int tag, uint64 item)
{
	if (ced_type_kind(type) != CED_FLOAT)
		return ced_unzigzag(item);
	return tag <= CED_ITEM_MAX_EXPONENT ? float_from(type, ced_unzigzag(item), tag)
										: (int64) pg_bswap64(item);
}
