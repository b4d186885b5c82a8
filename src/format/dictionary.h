/*
 * dictionary.h
 *		Byte strings, numbered in order of first appearance.
 */
#ifndef CED_DICTIONARY_H
#define CED_DICTIONARY_H

#include "format/cursor.h"
#include "format/packing.h"
#include "format/types.h"

/* Entries are aligned varlenas, so that a text value is a Datum as it stands. */
typedef struct CedDictionary
{
	uint32 count;
	uint32 *starts; /* of each entry, in "bytes" */
	char *bytes;
	uint64 generation; /* differs between any two dictionaries that were read */
} CedDictionary;

typedef struct CedDictionaryBuilder
{
	CedDictionary dictionary;
	size_t used;	  /* of dictionary.bytes */
	size_t allocated; /* of dictionary.bytes */
	uint32 nslots;	  /* a power of 2, at least twice the count */
	uint32 *slots;	  /* code + 1, or 0 */
	MemoryContext context;
} CedDictionaryBuilder;

static inline bytea *
ced_dictionary_entry(const CedDictionary *dictionary, uint32 code)
{
	return (bytea *) (dictionary->bytes + dictionary->starts[code]);
}

static inline size_t
ced_entry_length(const bytea *entry)
{
	return VARSIZE(entry) - VARHDRSZ;
}

/* A total order that is cheap rather than alphabetical: shorter strings come first. */
static inline int
ced_bytes_compare(const void *a, size_t a_length, const void *b, size_t b_length)
{
	if (a_length != b_length)
		return a_length < b_length ? -1 : 1;
	return a_length == 0 ? 0 : memcmp(a, b, a_length);
}

/* A builder allocates, on first use, in the context that was current here. */
extern void ced_dictionary_init(CedDictionaryBuilder *builder);
extern void ced_dictionary_clear(CedDictionaryBuilder *builder);
extern uint32 ced_dictionary_add(CedDictionaryBuilder *builder, const void *bytes, size_t length);
extern uint32 ced_dictionary_add_entry(CedDictionaryBuilder *builder, const bytea *entry);

/* The code of a string that has been added, or -1. */
extern int ced_dictionary_find(const CedDictionaryBuilder *builder, const void *bytes,
							   size_t length);
extern size_t ced_dictionary_memory(const CedDictionaryBuilder *builder);

extern void ced_dictionary_encode(StringInfo out, const CedDictionaryBuilder *builder,
								  CedPacking packing);

/* "dictionary" is zeroed or the result of an earlier call, whose memory is freed. */
extern void ced_dictionary_decode(CedCursor *in, CedDictionary *dictionary);

#endif
