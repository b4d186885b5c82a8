/*
 * integer_decode.c
 *		Reads a page of integers.
 *
 * Whatever the bytes, these functions stay inside their input and the vector.
 * They do not prove that the values make sense; checksums see to that.
 */
#include "postgres.h"

#include "format/integer.h"

static void
unpack_plane(CedCursor *in, int n, int width, uint32 *out)
{
	size_t bytes = ced_packed_bytes(n, width);
	const char *packed = ced_cursor_take(in, bytes);
	int whole = n / CED_BLOCK_VALUES;

	ced_kernels->unpack(packed, width, whole, out);
	if (n % CED_BLOCK_VALUES != 0)
	{
		char last[CED_BLOCK_BYTES(32)];
		size_t done = whole * CED_BLOCK_BYTES(width);

		memset(last, 0, CED_BLOCK_BYTES(width));
		memcpy(last, packed + done, bytes - done);
		ced_kernels->unpack(last, width, 1, out + (size_t) whole * CED_BLOCK_VALUES);
	}
}

static void
unpack_wide(CedCursor *in, int n, int width, uint64 *out)
{
	uint32 plane[CED_PAGE_ROWS];

	unpack_plane(in, n, Min(width, 32), plane);
	for (int i = 0; i < n; i++)
		out[i] = plane[i];
	if (width > 32)
	{
		unpack_plane(in, n, width - 32, plane);
		for (int i = 0; i < n; i++)
			out[i] |= (uint64) plane[i] << 32;
	}
}

static int
read_patch_row(CedCursor *in, int n)
{
	uint16 row;

	CED_READ(in, row);
	if (row >= n)
		ced_damaged(in->name, "A patch lies outside its page.");
	return row;
}

static void
read_narrow_delta(CedCursor *in, const CedIntegerHeader *header, int n, uint32 *out)
{
	uint32 step;
	uint32 first;

	CED_READ(in, step);
	CED_READ(in, first);
	unpack_plane(in, n, header->width, out);
	out[0] = first - step;
	for (int i = 0; i < header->count; i++)
		CED_READ(in, out[read_patch_row(in, n)]);
	ced_kernels->prefix_sum(out, n, step);
}

static void
read_wide_delta(CedCursor *in, const CedIntegerHeader *header, int n, uint64 *out)
{
	uint64 step;
	uint64 first;

	CED_READ(in, step);
	CED_READ(in, first);
	unpack_wide(in, n, header->width, out);
	for (int i = 0; i < header->count; i++)
		CED_READ(in, out[read_patch_row(in, n)]);
	out[0] = first;
	for (int i = 1; i < n; i++)
		out[i] += out[i - 1] + step;
}

static void
read_runs(CedCursor *in, const CedIntegerHeader *header, CedVector *vector)
{
	uint64 offsets[CED_PAGE_ROWS];
	CedCursor ends = {ced_cursor_take(in, header->count * sizeof(uint16)),
					  header->count * sizeof(uint16), in->name};
	int row = 0;

	unpack_wide(in, header->count, header->width, offsets);
	for (int run = 0; run < header->count; run++)
	{
		uint64 offset = offsets[run];
		uint16 end;

		CED_READ(&ends, end);
		if (end <= row || end > vector->nrows)
			ced_damaged(in->name, "A run lies outside its page.");
		if (vector->narrow)
			for (uint32 *out = vector->offsets; row < end; row++)
				out[row] = (uint32) offset;
		else
			for (int64 *out = vector->keys; row < end; row++)
				out[row] = (int64) offset;
	}
	if (row != vector->nrows)
		ced_damaged(in->name, "The runs of a page do not cover it.");
}

static void
read_plane(CedCursor *in, int n, int shift, uint64 *numbers)
{
	uint8 plane[CED_PAGE_ROWS];
	uint16 length;

	CED_READ(in, length);
	if (length == 1)
		memset(plane, *ced_cursor_take(in, 1), n);
	else if (length == n)
		ced_cursor_copy(in, plane, n);
	else
		ced_zstd_take(in, length, plane, n);
	for (int i = 0; i < n; i++)
		numbers[i] |= (uint64) plane[i] << shift;
}

static void
read_planes(CedCursor *in, const CedIntegerHeader *header, CedVector *vector)
{
	uint64 *numbers = memset(vector->keys, 0, vector->nrows * sizeof(uint64));
	size_t number_bytes =
		header->count == 0 ? 0 : (vector->narrow ? sizeof(uint32) : sizeof(uint64));
	uint64 step = 0;
	uint64 first = 0;

	ced_cursor_copy(in, &step, number_bytes);
	ced_cursor_copy(in, &first, number_bytes);
	for (int shift = 0; shift < header->width; shift += BITS_PER_BYTE)
		read_plane(in, vector->nrows, shift, numbers);
	if (header->count > 0)
	{
		numbers[0] = first;
		for (int i = 1; i < vector->nrows; i++)
			numbers[i] = numbers[i - 1] + step + (uint64) ced_unzigzag(numbers[i]);
	}
	for (int i = 0; vector->narrow && i < vector->nrows; i++)
		vector->offsets[i] = (uint32) numbers[i];
}

void
ced_integers_decode(CedCursor *in, CedVector *vector)
{
	uint64 *wide = (uint64 *) vector->keys;
	int n = vector->nrows;
	CedIntegerHeader header;

	CED_READ(in, header);
	CED_READ(in, vector->base);
	vector->scale = 1;
	if (header.flags & CED_SCALED)
		CED_READ(in, vector->scale);
	vector->narrow = (header.flags & CED_WIDE) == 0;
	vector->has_keys = !vector->narrow;
	vector->has_floats = false;
	if (header.width > (vector->narrow ? 32 : 64) || header.count > n || vector->scale == 0)
		ced_damaged(in->name, "A page has an impossible header.");

	switch (header.flags & CED_ENCODING_MASK)
	{
		case CED_PACKED:
			if (vector->narrow)
				unpack_plane(in, n, header.width, vector->offsets);
			else
				unpack_wide(in, n, header.width, wide);
			break;
		case CED_DELTA:
			if (vector->narrow)
				read_narrow_delta(in, &header, n, vector->offsets);
			else
				read_wide_delta(in, &header, n, wide);
			break;
		case CED_RUNS:
			read_runs(in, &header, vector);
			break;
		case CED_PLANES:
			read_planes(in, &header, vector);
			break;
		default:
			ced_damaged(in->name, "A page has an unknown encoding.");
	}

	if (!vector->narrow)
	{
		uint64 base = vector->base;
		uint64 scale = vector->scale;

		for (int i = 0; scale != 1 && i < n; i++)
			wide[i] *= scale;
		for (int i = 0; i < n; i++)
			wide[i] += base;
	}
}
