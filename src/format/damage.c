/*
 * damage.c
 *		Looks for damage in whole segments, and in stored ones.
 */
#include "postgres.h"

#include "format/damage.h"

typedef struct WholeSegment
{
	CedSource *source;
	uint32 checksum;
	int encoding;
} WholeSegment;

char *
ced_error_text(const ErrorData *error)
{
	if (error == NULL)
		return NULL;
	return error->detail != NULL ? psprintf("%s: %s", error->message, error->detail)
								 : error->message;
}

bool
ced_means_damage(int code)
{
	return code == ERRCODE_DATA_CORRUPTED || code == ERRCODE_FEATURE_NOT_SUPPORTED ||
		   code == ERRCODE_IO_ERROR;
}

static void
read_whole(void *argument)
{
	const WholeSegment *whole = argument;

	ced_segment_verify(ced_segment_open(whole->source, whole->checksum), whole->encoding);
}

char *
ced_find_segment_damage(CedSource *source, uint32 checksum, int encoding)
{
	return ced_find_damage(read_whole, &(WholeSegment){source, checksum, encoding});
}

static void
read_memory(CedSource *source, uint32 offset, uint32 length, char *to)
{
	memcpy(to, source->bytes + offset, length);
}

CedSource *
ced_memory_source(const char *name, const void *bytes, size_t size)
{
	CedSource *source = palloc(sizeof(CedSource));

	*source = (CedSource){.name = name, .size = (uint32) size, .bytes = bytes, .read = read_memory};
	return source;
}
