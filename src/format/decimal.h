/*
 * decimal.h
 *		Numerics as int8: the digits of the value at a scale that the column fixes.
 *
 * Digits sort as the values do, so such a column is an int8 column to every
 * statistic, filter and kernel.  Only a sum must mind NaN.
 */
#ifndef CED_DECIMAL_H
#define CED_DECIMAL_H

#include "format/vector.h"

/* The greatest precision, and the greatest scale */
#define CED_DECIMAL_DIGITS 18

/* Like NaN, this is equal to itself and above every other value. */
#define CED_DECIMAL_NAN PG_INT64_MAX

/* PostgreSQL keeps a numeric in groups of four digits, in memory and when it sends one. */
#define CED_GROUP_DIGITS 4
#define CED_GROUP_BASE 10000

extern const int64 ced_powers_of_ten[CED_DECIMAL_DIGITS + 1];

/*
 * The digits at "scale" of some groups, of which the first stands for itself
 * times CED_GROUP_BASE^weight.  Rounds half up.  -1 if there are too many.
 */
extern int64 ced_decimal_from_groups(const char *groups, int count, bool big_endian, int weight,
									 int scale);

/* The digits of a numeric in its send format. */
extern int64 ced_decimal_parse(CedCursor in, int scale);

/* Turns pages of numerics in their send format into pages of digits. */
typedef struct CedDecimalConverter
{
	int scale;
	CedVector *strings; /* the input */
	uint64 generation;	/* of the dictionary that "digits" is for */
	int64 *digits;		/* by code; PG_INT64_MIN until it is first needed */
} CedDecimalConverter;

extern CedDecimalConverter *ced_decimal_converter(MemoryContext context, int scale);
extern void ced_decimal_convert(CedDecimalConverter *converter, const char *name, CedVector *to);

#endif
