/*
 * damage.c
 *		Catches the errors of the segment reader, and no others.
 */
#include "postgres.h"

#include "damage.h"

typedef struct WholeSegment
{
	CedSource *source;
	uint32 checksum;
	int encoding;
} WholeSegment;

char *
ced_find_damage(void (*read)(void *), void *argument)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		read(argument);
	}
	PG_CATCH();
	{
		int code = geterrcode();

		if (code != ERRCODE_DATA_CORRUPTED && code != ERRCODE_FEATURE_NOT_SUPPORTED &&
			code != ERRCODE_IO_ERROR)
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (error == NULL)
		return NULL;
	return error->detail != NULL ? psprintf("%s: %s", error->message, error->detail)
								 : error->message;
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

CedSource *
ced_memory_source(const char *name, const void *bytes, size_t size)
{
	CedSource *source = palloc(sizeof(CedSource));

	*source = (CedSource){.name = name, .size = (uint32) size, .bytes = bytes};
	return source;
}
