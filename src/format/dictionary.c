/*
 * dictionary.c
 *		Builds, stores and loads dictionaries.
 *
 * A stored entry is a four-byte length, the bytes, and zeros up to a multiple
 * of four.  Loading turns each length into a varlena header where it stands.
 */
#include "postgres.h"

#include <lz4.h>

#include "common/hashfn.h"
#include "utils/memutils.h"

#include "format/dictionary.h"

/* Below this, compression saves less than it costs. */
#define MIN_COMPRESSED_BYTES 128
#define MAX_RATIO 255

/* Shorter entries are names and labels, which scans group by.  They get zstd only to be tight. */
#define LONG_ENTRY_BYTES 32

/* In the count */
#define IS_ZSTD 0x80000000

/*
 * A slot holds a code plus one, which the limit on allocations keeps within these
 * bits.  The others are from the hash, and save most looks at another string.
 */
#define SLOT_CODE 0x07ffffffU

typedef struct DictionaryHeader
{
	uint32 count;
	uint32 raw_length;
	uint32 stored_length; /* less than raw_length if compressed */
} DictionaryHeader;

void
ced_dictionary_init(CedDictionaryBuilder *builder)
{
	*builder = (CedDictionaryBuilder){.context = CurrentMemoryContext};
}

void
ced_dictionary_clear(CedDictionaryBuilder *builder)
{
	if (builder->slots != NULL)
	{
		pfree(builder->slots);
		pfree(builder->dictionary.starts);
		pfree(builder->dictionary.bytes);
	}
	*builder = (CedDictionaryBuilder){.context = builder->context};
}

size_t
ced_dictionary_memory(const CedDictionaryBuilder *builder)
{
	return builder->used + (size_t) builder->nslots * (sizeof(uint32) + sizeof(uint32) / 2);
}

/* The slot that holds this string, or the empty one where it belongs. */
static inline uint32 *
find_slot(const CedDictionaryBuilder *builder, const void *bytes, size_t length, uint32 *tag)
{
	uint32 at = hash_bytes(bytes, (int) length);

	for (*tag = at & ~SLOT_CODE;; at++)
	{
		uint32 *slot = &builder->slots[at & (builder->nslots - 1)];
		const bytea *entry;

		if (*slot == 0)
			return slot;
		if ((*slot & ~SLOT_CODE) != *tag)
			continue;
		entry = ced_dictionary_entry(&builder->dictionary, (*slot & SLOT_CODE) - 1);
		if (ced_bytes_compare(VARDATA(entry), ced_entry_length(entry), bytes, length) == 0)
			return slot;
	}
}

static void
grow_slots(CedDictionaryBuilder *builder)
{
	CedDictionary *dictionary = &builder->dictionary;
	uint32 nslots = Max(builder->nslots * 2, 8);
	uint32 *slots = MemoryContextAllocZero(builder->context, nslots * sizeof(uint32));

	if (builder->slots == NULL)
	{
		builder->allocated = 64;
		dictionary->bytes = MemoryContextAlloc(builder->context, builder->allocated);
		dictionary->starts = MemoryContextAlloc(builder->context, nslots / 2 * sizeof(uint32));
	}
	else
	{
		dictionary->starts = repalloc(dictionary->starts, nslots / 2 * sizeof(uint32));
		pfree(builder->slots);
	}
	builder->slots = slots;
	builder->nslots = nslots;
	for (uint32 code = 0; code < dictionary->count; code++)
	{
		const bytea *entry = ced_dictionary_entry(dictionary, code);
		uint32 tag;
		uint32 *slot = find_slot(builder, VARDATA(entry), ced_entry_length(entry), &tag);

		*slot = tag | (code + 1);
	}
}

uint32
ced_dictionary_add(CedDictionaryBuilder *builder, const void *bytes, size_t length)
{
	CedDictionary *dictionary = &builder->dictionary;
	size_t size = INTALIGN(VARHDRSZ + length);
	uint32 *slot;
	uint32 tag;
	char *entry;

	if (length == 0)
		bytes = "";
	if (dictionary->count >= builder->nslots / 2)
		grow_slots(builder);
	Assert(dictionary->count < builder->nslots / 2);
	slot = find_slot(builder, bytes, length, &tag);
	if (*slot != 0)
		return (*slot & SLOT_CODE) - 1;

	if (builder->used + size > builder->allocated)
	{
		size_t allocated = Max(builder->used + size, Min(2 * builder->allocated, MaxAllocSize));

		dictionary->bytes = repalloc(dictionary->bytes, allocated);
		builder->allocated = allocated;
	}
	entry = dictionary->bytes + builder->used;
	memset(entry + size - sizeof(uint32), 0, sizeof(uint32));
	SET_VARSIZE(entry, VARHDRSZ + length);
	memcpy(VARDATA(entry), bytes, length);
	dictionary->starts[dictionary->count] = builder->used;
	builder->used += size;
	*slot = tag | ++dictionary->count;
	return dictionary->count - 1;
}

int
ced_dictionary_find(const CedDictionaryBuilder *builder, const void *bytes, size_t length)
{
	uint32 tag;

	if (builder->slots == NULL)
		return -1;
	return (int) (*find_slot(builder, length > 0 ? bytes : "", length, &tag) & SLOT_CODE) - 1;
}

uint32
ced_dictionary_add_entry(CedDictionaryBuilder *builder, const bytea *entry)
{
	return ced_dictionary_add(builder, VARDATA(entry), ced_entry_length(entry));
}

/* It takes three times as long to read as LZ4. */
static void
try_zstd(StringInfo out, int start, DictionaryHeader header, const char *raw, CedPacking packing)
{
	int second = out->len;
	size_t most =
		packing == CED_TIGHT ? header.stored_length - 1 : (size_t) header.stored_length * 2 / 3;

	CED_APPEND(out, header);
	header.stored_length = ced_zstd_append(out, raw, header.raw_length, most, packing);
	if (header.raw_length > (uint64) header.stored_length * MAX_RATIO)
	{
		out->len = second;
		return;
	}
	header.count |= IS_ZSTD;
	memcpy(out->data + second, &header, sizeof(header));
	ced_keep_shorter(out, start, second, 1);
}

void
ced_dictionary_encode(StringInfo out, const CedDictionaryBuilder *builder, CedPacking packing)
{
	const CedDictionary *dictionary = &builder->dictionary;
	int start = out->len;
	int length = (int) builder->used;
	DictionaryHeader header = {.count = dictionary->count, .raw_length = length};
	char *raw = palloc(length);
	char *stored;

	if (length > 0)
		memcpy(raw, dictionary->bytes, length);
	for (uint32 code = 0; code < dictionary->count; code++)
		*(uint32 *) (raw + dictionary->starts[code]) =
			ced_entry_length(ced_dictionary_entry(dictionary, code));

	enlargeStringInfo(out, (int) sizeof(header) + length);
	stored = out->data + out->len + sizeof(header);
	if (length >= MIN_COMPRESSED_BYTES)
		header.stored_length = LZ4_compress_default(raw, stored, length, length - 1);
	if (header.stored_length == 0)
	{
		memcpy(stored, raw, length);
		header.stored_length = length;
	}
	memcpy(out->data + out->len, &header, sizeof(header));
	out->len += (int) (sizeof(header) + header.stored_length);
	if (packing != CED_PLAIN && length >= MIN_COMPRESSED_BYTES &&
		(packing == CED_TIGHT || (uint64) length >= (uint64) LONG_ENTRY_BYTES * dictionary->count))
		try_zstd(out, start, header, raw, packing);
	pfree(raw);
}

void
ced_dictionary_decode(CedCursor *in, CedDictionary *dictionary)
{
	static uint64 generations = 0;
	DictionaryHeader header;
	bool is_zstd;
	const char *stored;
	CedCursor raw = {.name = in->name};

	if (dictionary->starts != NULL)
		pfree(dictionary->starts);
	*dictionary = (CedDictionary){.generation = ++generations};

	CED_READ(in, header);
	is_zstd = (header.count & IS_ZSTD) != 0;
	header.count &= ~IS_ZSTD;
	stored = ced_cursor_take(in, header.stored_length);
	if (header.stored_length > header.raw_length ||
		header.raw_length > (uint64) header.stored_length * MAX_RATIO ||
		header.raw_length > MaxAllocSize / 2 || header.count > header.raw_length / VARHDRSZ)
		ced_damaged(in->name, "A dictionary has an impossible size.");

	dictionary->starts = palloc(header.count * sizeof(uint32) + header.raw_length);
	dictionary->bytes = (char *) (dictionary->starts + header.count);
	if (is_zstd)
		ced_zstd_take(&(CedCursor){stored, header.stored_length, in->name}, header.stored_length,
					  dictionary->bytes, header.raw_length);
	else if (header.stored_length == header.raw_length)
		memcpy(dictionary->bytes, stored, header.raw_length);
	else if (LZ4_decompress_safe(stored, dictionary->bytes, (int) header.stored_length,
								 (int) header.raw_length) != (int) header.raw_length)
		ced_damaged(in->name, "A dictionary cannot be decompressed.");

	raw.next = dictionary->bytes;
	raw.left = header.raw_length;
	for (uint32 code = 0; code < header.count; code++)
	{
		uint32 length;

		dictionary->starts[code] = header.raw_length - raw.left;
		CED_READ(&raw, length);
		ced_cursor_take(&raw, INTALIGN(length));
		SET_VARSIZE(ced_dictionary_entry(dictionary, code), VARHDRSZ + length);
	}
	dictionary->count = header.count;
}
