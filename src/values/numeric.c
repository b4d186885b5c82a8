/*
 * numeric.c
 *		Between numeric Datums and digits, without numeric arithmetic.
 *
 * PostgreSQL keeps the layout of a numeric to itself, but pg_upgrade keeps it from
 * changing.  In the short form, which holds every value met here, a 16-bit header
 * is followed by groups of four digits, of which the first and last are not 0.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "values/codec.h"

#define FORM_MASK 0xC000
#define FORM_SHORT 0x8000
#define HEADER_NAN 0xC000
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_MAX_SCALE 63
#define SHORT_WEIGHT_SIGN 0x40 /* the highest of seven bits */
#define SHORT_WEIGHT_MASK 0x7F

/* For the 39 digits of an int128, and the zeros that fill the last group */
#define MAX_GROUPS 11

/* A typmod holds the precision in its high half, and a scale that may be negative in its low. */
static int
typmod_precision(int32 typmod)
{
	return (typmod - VARHDRSZ) >> 16;
}

static int
typmod_scale(int32 typmod)
{
	return (typmod - VARHDRSZ) & 0xFFFF;
}

/* The typmod below any domains, if that makes the type one of digits; else -1. */
static int32
decimal_typmod(Oid type, int32 typmod)
{
	if (type >= FirstGenbkiObjectId)
		type = getBaseTypeAndTypmod(type, &typmod);
	if (type != NUMERICOID || typmod < VARHDRSZ || typmod_precision(typmod) > CED_DECIMAL_DIGITS ||
		typmod_scale(typmod) > CED_DECIMAL_DIGITS)
		return -1;
	return typmod;
}

int
ced_decimal_scale(Oid type, int32 typmod)
{
	typmod = decimal_typmod(type, typmod);
	return typmod >= 0 ? typmod_scale(typmod) : -1;
}

int
ced_decimal_precision(Oid type, int32 typmod)
{
	typmod = decimal_typmod(type, typmod);
	return typmod >= 0 ? typmod_precision(typmod) : -1;
}

static Datum
make_numeric(uint16 header, const uint16 *groups, int count)
{
	size_t size = VARHDRSZ + (count + 1) * sizeof(uint16);
	struct varlena *result = palloc(size);
	uint16 *words = (uint16 *) VARDATA(result);

	SET_VARSIZE(result, size);
	words[0] = header;
	for (int i = 0; i < count; i++)
		words[i + 1] = groups[i];
	return PointerGetDatum(result);
}

/* Removes the last digits of a number, as many as "unit" has zeros, and returns them. */
static pg_attribute_always_inline uint32
take_digits(uint128 *number, uint32 unit)
{
	uint128 before = *number;

	/* Only a division of 64 bits is quick. */
	*number = likely(before <= PG_UINT64_MAX) ? (uint64) before / unit : before / unit;
	return (uint32) before - (uint32) *number * unit;
}

Datum
ced_decimal_datum(int128 digits, int scale)
{
	uint128 rest = digits < 0 ? -(uint128) digits : (uint128) digits;
	int odd_digits = scale % CED_GROUP_DIGITS;
	int weight = -CED_PIECES(scale, CED_GROUP_DIGITS) - 1; /* of groups[first] */
	uint16 groups[MAX_GROUPS];
	int first = MAX_GROUPS;
	int end = MAX_GROUPS;

	if (scale < 0 || scale > SHORT_MAX_SCALE)
		elog(ERROR, "cannot make a numeric of scale %d", scale);
	if (digits == 0)
		return make_numeric(FORM_SHORT | scale << SHORT_SCALE_SHIFT, NULL, 0);
	if (odd_digits > 0)
	{
		groups[--first] = odd_digits == 1	? take_digits(&rest, 10) * 1000
						  : odd_digits == 2 ? take_digits(&rest, 100) * 100
											: take_digits(&rest, 1000) * 10;
		weight++;
	}
	for (; rest > 0; weight++)
		groups[--first] = take_digits(&rest, CED_GROUP_BASE);
	while (end > first && groups[end - 1] == 0)
		end--;
	return make_numeric(FORM_SHORT | (digits < 0 ? SHORT_NEGATIVE : 0) |
							scale << SHORT_SCALE_SHIFT | (weight & SHORT_WEIGHT_MASK),
						groups + first, end - first);
}

Datum
ced_codec_numeric(const CedCodec *codec, int64 digits)
{
	return digits == CED_DECIMAL_NAN ? make_numeric(HEADER_NAN, NULL, 0)
									 : ced_decimal_datum(digits, codec->scale);
}

/* False unless the value is in the short form or NaN, and has at most the codec's precision. */
static bool
read_digits(const CedCodec *codec, Datum datum, int64 *digits)
{
	const struct varlena *value = PG_DETOAST_DATUM_PACKED(datum);
	uint16 header;
	int64 size;

	memcpy(&header, VARDATA_ANY(value), sizeof(header));
	*digits = CED_DECIMAL_NAN;
	if ((header & FORM_MASK) != FORM_SHORT)
		return header == HEADER_NAN;
	size = ced_decimal_from_groups(
		VARDATA_ANY(value) + sizeof(header), (int) (VARSIZE_ANY_EXHDR(value) / sizeof(uint16)) - 1,
		false, ((header & SHORT_WEIGHT_MASK) ^ SHORT_WEIGHT_SIGN) - SHORT_WEIGHT_SIGN,
		codec->scale);
	*digits = header & SHORT_NEGATIVE ? -size : size;
	return size >= 0 && size < ced_powers_of_ten[typmod_precision(codec->typmod)];
}

Datum
ced_codec_fit(const CedCodec *codec, Datum datum)
{
	if (codec->base_type != NUMERICOID)
		return datum;
	return DirectFunctionCall2(numeric, datum, Int32GetDatum(codec->typmod));
}

int64
ced_codec_digits(const CedCodec *codec, Datum datum)
{
	int64 digits;
	bytea *sent;

	Assert(codec->scale >= 0 && codec->scale == typmod_scale(codec->typmod));
	if (likely(read_digits(codec, datum, &digits)))
		return digits;

	/* The cast raises the error that a heap table would, unless the value only has the long form.
	 */
	sent = DatumGetByteaP(DirectFunctionCall1(numeric_send, ced_codec_fit(codec, datum)));
	return ced_decimal_parse((CedCursor){VARDATA(sent), ced_entry_length(sent), "a numeric"},
							 codec->scale);
}
