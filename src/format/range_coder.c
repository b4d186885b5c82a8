/*
 * range_coder.c
 *		Each bit narrows a range by its odds, and the bytes that both ends share are settled.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "format/range_coder.h"

#define ODDS_BITS 16
#define EVEN (1 << (ODDS_BITS - 1))
#define MAX_LEAN (EVEN - 32)
#define MAX_SEEN 250
#define WIDTH_BITS 7

CedRangeCoder
ced_range_writer(StringInfo out)
{
	return (CedRangeCoder){.out = out, .high = PG_UINT32_MAX};
}

/* Followed by the zeros that a reader makes up, this byte lies in the range. */
void
ced_range_finish(CedRangeCoder *writer)
{
	appendStringInfoChar(writer->out, (char) (writer->high >> 24));
}

static inline void
read_byte(CedRangeCoder *reader)
{
	reader->point = reader->point << BITS_PER_BYTE |
					(reader->in.left > 0 ? (uint8) *ced_cursor_take(&reader->in, 1) : 0);
}

CedRangeCoder
ced_range_reader(CedCursor in)
{
	CedRangeCoder reader = {.in = in, .high = PG_UINT32_MAX};

	for (size_t i = 0; i < sizeof(reader.point); i++)
		read_byte(&reader);
	return reader;
}

static inline bool
narrow(CedRangeCoder *coder, uint32 chance, bool bit)
{
	uint32 last_set =
		coder->low + (uint32) ((uint64) (coder->high - coder->low) * chance >> ODDS_BITS);

	if (coder->out == NULL)
		bit = coder->point <= last_set;
	coder->high = bit ? last_set : coder->high;
	coder->low = bit ? coder->low : last_set + 1;
	while ((coder->low ^ coder->high) >> 24 == 0)
	{
		if (coder->out != NULL)
			appendStringInfoCharMacro(coder->out, (char) (coder->low >> 24));
		else
			read_byte(coder);
		coder->low <<= BITS_PER_BYTE;
		coder->high = coder->high << BITS_PER_BYTE | 0xff;
	}
	return bit;
}

bool
ced_range_bit(CedRangeCoder *coder, CedOdds *odds, bool bit)
{
	bit = narrow(coder, EVEN + odds->lean, bit);
	odds->lean = (int16) (odds->lean +
						  2 * ((bit ? MAX_LEAN : -MAX_LEAN) - odds->lean) / (2 * odds->seen + 3));
	odds->seen += odds->seen < MAX_SEEN;
	return bit;
}

/* Its width by the odds, and then the bits below its highest as they are */
uint64
ced_range_number(CedRangeCoder *coder, CedWidthOdds *odds, uint64 number)
{
	int width = number != 0 ? pg_leftmost_one_pos64(number) + 1 : 0;
	int node = 1;
	uint64 result;

	for (int i = WIDTH_BITS - 1; i >= 0; i--)
		node = 2 * node + ced_range_bit(coder, &odds->nodes[node], width >> i & 1);
	width = Min(node - (1 << WIDTH_BITS), 64);
	result = width > 0;
	for (int i = width - 2; i >= 0; i--)
		result = 2 * result + narrow(coder, EVEN, number >> i & 1);
	return result;
}

void
ced_range_loosen(CedWidthOdds *odds)
{
	for (CedOdds *node = odds->nodes; node < odds->nodes + lengthof(odds->nodes); node++)
		*node = (CedOdds){(int16) (node->lean - node->lean / 16), Min(node->seen, 6)};
}
