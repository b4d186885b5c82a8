/*
 * palette.c
 *		Values are told apart by their bits, so that -0 and every NaN come back as they were.
 */
#include "postgres.h"

#include "format/palette.h"

static inline uint32
find_slot(const CedPalette *palette, int64 number)
{
	uint32 slot =
		(uint32) (((uint64) number * UINT64CONST(0x9e3779b97f4a7c15)) >> 40) % CED_PALETTE_SLOTS;

	while (palette->slots[slot] != 0 &&
		   ced_float_bits(palette->values[palette->slots[slot] - 1]) != number)
		slot = (slot + 1) % CED_PALETTE_SLOTS;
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
	CedPalette *palette = palloc0(offsetof(CedPalette, slots) + CED_PALETTE_SLOTS * sizeof(uint16));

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
	memset(palette->slots, 0, CED_PALETTE_SLOTS * sizeof(uint16));
	for (uint32 code = 0; code < palette->count; code++)
		palette->slots[find_slot(palette, ced_float_bits(palette->values[code]))] = code + 1;
	return palette;
}

int
ced_palette_code(const CedPalette *palette, int64 number)
{
	return palette->slots[find_slot(palette, number)] - 1;
}
