/*
 * integer_encode.c
 *		Chooses the smallest encoding for a page of integers, and writes it.
 */
#include "postgres.h"

#include "format/integer.h"

/* The typical difference is the median of this many. */
#define DELTA_SAMPLES 15

/* Bytes that zstd must save on a page */
#define LEAST_GAIN 12

/* Differences in [step, step + 2^width) are packed; the others become patches. */
typedef struct DeltaPlan
{
	uint64 step;
	int width;
	int npatches;
} DeltaPlan;

/* Packs "width" bits of each value, at most 32, starting at bit "shift". */
static void
pack_plane(StringInfo out, const uint64 *values, int n, int shift, int width)
{
	uint32 bits[CED_PAGE_ROWS];
	uint32 words[CED_PAGE_ROWS + CED_LANES];
	size_t bytes = ced_packed_bytes(n, width);

	if (width == 0)
		return;
	for (int i = 0; i < n; i++)
		bits[i] = (uint32) (values[i] >> shift);
	memset(bits + n, 0, (TYPEALIGN(CED_LANES, n) - n) * sizeof(uint32));
	memset(words, 0, bytes + CED_LANES * sizeof(uint32));
	for (int first = 0, bit = 0; first < n; first += CED_LANES, bit += width)
	{
		uint32 *row = words + (size_t) (bit / 32) * CED_LANES;

#pragma GCC unroll 1 /* or GCC does not vectorise it */
		for (int lane = 0; lane < CED_LANES; lane++)
		{
			row[lane] |= bits[first + lane] << (bit % 32);
			row[lane + CED_LANES] = bits[first + lane] >> 1 >> (31 - bit % 32);
		}
	}
	appendBinaryStringInfo(out, (const char *) words, (int) bytes);
}

static void
pack(StringInfo out, const uint64 *values, int n, int width)
{
	pack_plane(out, values, n, 0, Min(width, 32));
	if (width > 32)
		pack_plane(out, values, n, 32, width - 32);
}

static uint64
greatest_common_divisor(uint64 a, uint64 b)
{
	while (b != 0)
	{
		uint64 rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

/*
 * Divides each value's distance from "base" by "factor", up to the first that is no
 * multiple of it.  Returns how many were.
 *
 * Multiplying by the inverse modulo 2^64 of the factor's odd part, and rotating the
 * power of two away, maps the multiples to their quotients.  That is one to one, so
 * all other numbers go above the greatest quotient (Granlund and Montgomery).
 */
static int
divide_exactly(const int64 *values, int n, int64 base, uint64 factor, uint64 *quotients)
{
	int twos = pg_rightmost_one_pos64(factor);
	uint64 odd = factor >> twos;
	uint64 greatest = PG_UINT64_MAX / factor;
	uint64 inverse = odd;

	/* Each of Newton's steps doubles the bits that are right. */
	while (odd * inverse != 1)
		inverse *= 2 - odd * inverse;
	for (int i = 0; i < n; i++)
	{
		uint64 product = ((uint64) values[i] - (uint64) base) * inverse;

		quotients[i] = product >> twos | product << (-twos & 63);
		if (quotients[i] > greatest)
			return i;
	}
	return n;
}

/* Sets offsets so that each value is base + scale * offset, and returns the greatest such scale. */
static uint64
find_offsets(const int64 *values, int n, int64 base, int64 max, uint64 *offsets)
{
	uint64 scale = (uint64) max - (uint64) base;

	while (scale > 1)
	{
		int row = divide_exactly(values, n, base, scale, offsets);

		if (row == n)
			return scale;
		scale = greatest_common_divisor(scale, (uint64) values[row] - (uint64) base);
	}
	for (int i = 0; i < n; i++)
		offsets[i] = (uint64) values[i] - (uint64) base;
	return 1;
}

static int64
typical_delta(const uint64 *offsets, int n)
{
	int64 sorted[DELTA_SAMPLES];

	for (int count = 0; count < DELTA_SAMPLES; count++)
	{
		int row = 1 + (n - 1) * count / DELTA_SAMPLES;
		int64 delta = (int64) (offsets[row] - offsets[row - 1]);
		int at = count;

		for (; at > 0 && sorted[at - 1] > delta; at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = delta;
	}
	return sorted[DELTA_SAMPLES / 2];
}

/* Counts the distances above "most", and finds the bits that the others need. */
static int
count_above(const uint32 *distances, int n, uint32 most, int *width)
{
	uint32 others = 0;
	int count = 0;

	for (int i = 0; i < n; i++)
	{
		uint32 above = -(uint32) (distances[i] > most);

		count -= (int) above;
		others |= distances[i] & ~above;
	}
	*width = ced_bit_width(others);
	return count;
}

/*
 * Needs two values or more.  Returns the size of the plan in bytes.  The loops over
 * the values have no branches, so that the compiler vectorises them.
 */
static size_t
plan_delta(const uint64 *offsets, int n, size_t patch_bytes, DeltaPlan *plan)
{
	uint64 typical = typical_delta(offsets, n);
	uint32 distances[CED_PAGE_ROWS]; /* from the typical difference, in zigzag form */
	int far = 0;					 /* those that need more than 32 bits, and stand as 0 */
	uint32 cutoff = 0;
	size_t best = SIZE_MAX;
	int32 lowest = 0;
	int32 highest = 0;

	for (int i = 0; i < n - 1; i++)
	{
		uint64 distance = ced_zigzag((int64) (offsets[i + 1] - offsets[i] - typical));
		uint32 is_far = -(uint32) ((uint32) (distance >> 32) != 0);

		far -= (int) is_far;
		distances[i] = (uint32) distance & ~is_far;
	}

	/* Give up one bit after another, until the patches alone are too large. */
	for (uint32 most = PG_UINT32_MAX;;)
	{
		int width;
		int npatches = far + count_above(distances, n - 1, most, &width);
		size_t bytes = ced_packed_bytes(n, width) + npatches * patch_bytes;

		if (bytes <= best)
		{
			best = bytes;
			cutoff = most;
			plan->npatches = npatches;
		}
		if (width == 0 || npatches * patch_bytes >= best)
			break;
		most = ((uint32) 1 << (width - 1)) - 1;
	}

	/* The differences that made the cut need not be centred on the typical one. */
	for (int i = 0; i < n - 1; i++)
	{
		uint32 kept = distances[i] & -(uint32) (distances[i] <= cutoff);
		int32 distance = (int32) (kept >> 1 ^ -(kept & 1));

		lowest = Min(lowest, distance);
		highest = Max(highest, distance);
	}
	plan->step = typical + lowest;
	plan->width = ced_bit_width((int64) highest - lowest);
	return 2 * patch_bytes + ced_packed_bytes(n, plan->width) + plan->npatches * patch_bytes;
}

/*
 * Writes the step, the first offset, the packed differences and the patches,
 * and returns the number of patches.  Narrow pages keep only the low four bytes
 * of these numbers, since their decoder works modulo 2^32.
 */
static int
write_delta(StringInfo out, uint64 *offsets, int n, const DeltaPlan *plan, int number_bytes)
{
	uint64 small[CED_PAGE_ROWS];
	uint16 patched[CED_PAGE_ROWS];
	int npatches = 0;

	small[0] = 0;
	for (int i = 1; i < n; i++)
	{
		small[i] = offsets[i] - offsets[i - 1] - plan->step;
		if (unlikely(small[i] >> plan->width != 0))
		{
			small[i] = 0;
			patched[npatches++] = i;
		}
	}
	appendBinaryStringInfo(out, (const char *) &plan->step, number_bytes);
	appendBinaryStringInfo(out, (const char *) &offsets[0], number_bytes);
	pack(out, small, n, plan->width);
	for (int i = 0; i < npatches; i++)
	{
		uint64 patch = offsets[patched[i]] - offsets[patched[i] - 1] - plan->step;

		CED_APPEND(out, patched[i]);
		appendBinaryStringInfo(out, (const char *) &patch, number_bytes);
	}
	return npatches;
}

static void
write_runs(StringInfo out, const uint64 *offsets, int n, int width)
{
	uint64 values[CED_PAGE_ROWS];
	int nruns = 0;

	for (int i = 0; i < n; i++)
		if (i == n - 1 || offsets[i] != offsets[i + 1])
		{
			uint16 end = i + 1;

			CED_APPEND(out, end);
			values[nruns++] = offsets[i];
		}
	pack(out, values, nruns, width);
}

/* Each plane is its length, then one byte for all values, a frame, or a byte for each. */
static void
write_planes(StringInfo out, CedIntegerHeader *header, const uint64 *numbers, int n)
{
	uint64 any = 0;

	for (int i = 0; i < n; i++)
		any |= numbers[i];
	header->width = CED_PIECES(ced_bit_width(any), BITS_PER_BYTE) * BITS_PER_BYTE;
	for (int shift = 0; shift < header->width; shift += BITS_PER_BYTE)
	{
		uint8 plane[CED_PAGE_ROWS];
		int length_at = out->len;
		uint16 length = 0;

		for (int i = 0; i < n; i++)
			plane[i] = (uint8) (numbers[i] >> shift);
		CED_APPEND(out, length);
		if (memcmp(plane, plane + 1, n - 1) == 0)
			appendBinaryStringInfo(out, (const char *) plane, length = 1);
		else if ((length = ced_zstd_append(out, plane, n, n - 1, CED_TIGHT)) == 0)
			appendBinaryStringInfo(out, (const char *) plane, length = n);
		memcpy(out->data + length_at, &length, sizeof(length));
	}
}

/* "prefix" is the length of the header, the base and the scale of the page that starts at "start".
 */
static void
try_planes(StringInfo out, int start, int prefix, const uint64 *offsets, int n, bool of_differences)
{
	int second = out->len;
	uint64 differences[CED_PAGE_ROWS] = {0};
	CedIntegerHeader header;

	enlargeStringInfo(out, prefix);
	appendBinaryStringInfo(out, out->data + start, prefix);
	memcpy(&header, out->data + start, sizeof(header));
	header.flags = (header.flags & ~CED_ENCODING_MASK) | CED_PLANES;
	header.count = of_differences;
	if (of_differences)
	{
		int number_bytes = header.flags & CED_WIDE ? sizeof(uint64) : sizeof(uint32);
		uint64 step = typical_delta(offsets, n);

		appendBinaryStringInfo(out, (const char *) &step, number_bytes);
		appendBinaryStringInfo(out, (const char *) &offsets[0], number_bytes);
		for (int i = 1; i < n; i++)
		{
			uint64 distance = offsets[i] - offsets[i - 1] - step;

			differences[i] =
				ced_zigzag(header.flags & CED_WIDE ? (int64) distance : (int32) distance);
		}
	}
	write_planes(out, &header, of_differences ? differences : offsets, n);
	memcpy(out->data + second, &header, sizeof(header));
	ced_keep_shorter(out, start, second, LEAST_GAIN);
}

CED_VECTORISED void
ced_integers_encode(StringInfo out, const int64 *values, int n, CedPacking packing)
{
	uint64 offsets[CED_PAGE_ROWS];
	int64 base = values[0];
	int64 max = values[0];
	int nruns = 1;
	int header_at = out->len;
	CedIntegerHeader header = {0};
	DeltaPlan delta = {0};
	int prefix;
	uint64 scale;
	uint64 range;
	int number_bytes;
	size_t packed_bytes;
	size_t run_bytes;
	size_t delta_bytes;

	for (int i = 1; i < n; i++)
	{
		base = Min(base, values[i]);
		max = Max(max, values[i]);
		nruns += values[i] != values[i - 1];
	}
	scale = find_offsets(values, n, base, max, offsets);
	range = ((uint64) max - (uint64) base) / scale;

	header.width = ced_bit_width(range);
	header.flags = (range > CED_MAX_OFFSET ? CED_WIDE : 0) | (scale > 1 ? CED_SCALED : 0);
	number_bytes = header.flags & CED_WIDE ? sizeof(uint64) : sizeof(uint32);
	CED_APPEND(out, header);
	CED_APPEND(out, base);
	if (scale > 1)
		CED_APPEND(out, scale);

	prefix = out->len - header_at;

	/* The other encodings are slower to read, so they have to save an eighth. */
	packed_bytes = ced_packed_bytes(n, header.width) * 7 / 8;
	run_bytes = nruns * sizeof(uint16) + ced_packed_bytes(nruns, header.width);
	delta_bytes = n < 2 ? SIZE_MAX : plan_delta(offsets, n, sizeof(uint16) + number_bytes, &delta);
	if (packed_bytes <= Min(run_bytes, delta_bytes))
		pack(out, offsets, n, header.width);
	else if (run_bytes <= delta_bytes)
	{
		header.flags |= CED_RUNS;
		header.count = nruns;
		write_runs(out, offsets, n, header.width);
	}
	else
	{
		header.flags |= CED_DELTA;
		header.width = delta.width;
		header.count = write_delta(out, offsets, n, &delta, number_bytes);
	}
	memcpy(out->data + header_at, &header, sizeof(header));

	if (packing == CED_TIGHT && out->len - header_at - prefix > 3 * LEAST_GAIN)
	{
		try_planes(out, header_at, prefix, offsets, n, false);
		if (n > 1)
			try_planes(out, header_at, prefix, offsets, n, true);
	}
}
