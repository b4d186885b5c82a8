/*
 * segment_set.c
 *		Compares sets, and turns their segments into entries and back.  Neither tier trusts the
 *other.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "format/segment.h"
#include "store/segment_set.h"

StaticAssertDecl(offsetof(CedSegmentInfo, id) == 0, "a segment can be compared with an id");

static int
by_id(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(pg_uuid_t));
}

void
ced_set_sort(CedSegmentSet *set)
{
	if (set->segments.count > 1)
		qsort(set->segments.items, set->segments.count, sizeof(CedSegmentInfo), by_id);
}

CedSegmentInfo *
ced_set_find(const CedSegmentSet *set, const pg_uuid_t *id)
{
	const CedSegmentList *list = &set->segments;

	return list->count > 0 ? bsearch(id, list->items, list->count, sizeof(CedSegmentInfo), by_id)
						   : NULL;
}

bool
ced_set_has(const CedSegmentSet *set, const CedSegmentInfo *segment)
{
	const CedSegmentInfo *same = ced_set_find(set, &segment->id);

	return same != NULL && same->ndeleted != CED_LOOSE;
}

CedSegmentList
ced_set_difference(const CedSegmentSet *set, const CedSegmentSet *other, bool exact)
{
	CedSegmentList difference = {.snapshot = set->segments.snapshot};

	ced_foreach_segment(segment, &set->segments)
	{
		const CedSegmentInfo *same = ced_set_find(other, &segment->id);

		Assert(segment == set->segments.items || by_id(segment - 1, segment) <= 0);
		if (same == NULL || (exact && same->ndeleted != segment->ndeleted))
			*ced_segments_append(&difference) = *segment;
	}
	ced_segments_sort(&difference);
	return difference;
}

Ced__SegmentRef *
ced_segment_ref(const CedSegmentInfo *segment)
{
	Ced__SegmentRef *ref = ced_message_new(&ced__segment_ref__descriptor);

	ref->id = ced_binary(memcpy(palloc(UUID_LEN), &segment->id, UUID_LEN), UUID_LEN);
	ref->size = segment->size;
	ref->checksum = segment->checksum;
	return ref;
}

void
ced_entry_append(StringInfo out, const ProtobufCMessage *message)
{
	uint32 length = protobuf_c_message_get_packed_size(message);

	CED_APPEND(out, length);
	ced_message_append(out, message);
}

void *
ced_entry_take(CedCursor *in, const ProtobufCMessageDescriptor *type)
{
	uint32 length;
	ProtobufCMessage *message;

	CED_READ(in, length);
	message = ced_message_unpack(type, ced_cursor_take(in, length), length);
	if (message == NULL || ced_message_find_unknown(message) != NULL)
		ced_damaged(in->name, "An entry is malformed, or from a later version.");
	return message;
}

Ced__ArchiveSegment
ced_entry_of(const CedSegmentInfo *segment, Ced__ArchiveSegment__State state)
{
	Ced__ArchiveSegment entry = CED__ARCHIVE_SEGMENT__INIT;

	entry.state = state;
	entry.id = ced_binary(&segment->id, sizeof(pg_uuid_t));
	entry.size = segment->size;
	if (state != CED__ARCHIVE_SEGMENT__STATE__LIVE)
		return entry;
	entry.checksum = segment->checksum;
	entry.rows = segment->nrows;
	entry.chunk_rows = segment->chunk_rows;
	entry.is_full = segment->full;
	entry.attnums = ced_binary(segment->attnums, segment->ncolumns * sizeof(int16));
	entry.min_time = segment->min_time;
	entry.max_time = segment->max_time;
	if (segment->deleted != NULL)
		entry.deleted = ced_message_compress(segment->deleted, CED_BITMAP_BYTES(segment->nrows));
	return entry;
}

void
ced_entry_write(CedEntryWriter *writer, Ced__ArchiveSegment entry)
{
	if (ced_bytes_compare(entry.attnums.data, entry.attnums.len, writer->attnums.data,
						  writer->attnums.len) == 0)
		entry.attnums.len = 0;
	else if (entry.attnums.len > 0)
		writer->attnums = entry.attnums;
	ced_entry_append(&writer->out, &entry.base);
}

static bool
read_attnums(CedEntryReader *reader, const Ced__ArchiveSegment *entry, CedSegmentInfo *segment)
{
	if (entry->attnums.len > 0)
		reader->attnums = entry->attnums;
	segment->attnums = (const int16 *) reader->attnums.data;
	segment->ncolumns = (int) Min(reader->attnums.len / sizeof(int16), CED_MAX_COLUMNS + 1);
	for (int i = 0; entry->attnums.len > 0 && i < segment->ncolumns; i++)
		if (segment->attnums[i] < 0 || segment->attnums[i] > CED_MAX_COLUMNS)
			return false;
	return segment->ncolumns > 0 && segment->ncolumns <= CED_MAX_COLUMNS;
}

static bool
read_deletions(const Ced__ArchiveSegment *entry, CedSegmentInfo *segment)
{
	size_t size = CED_BITMAP_BYTES(segment->nrows);
	int last = (int) (size / sizeof(uint64)) - 1;

	if (entry->deleted.len == 0)
		return true;
	segment->deleted = ced_message_expand(entry->deleted, size);
	if (segment->deleted == NULL)
		return false;
	segment->ndeleted = pg_popcount((const char *) segment->deleted, (int) size);
	return (segment->deleted[last] & ~ced_word_mask(last, 0, (int) segment->nrows)) == 0;
}

Ced__ArchiveSegment *
ced_entry_read(CedEntryReader *reader, CedSegmentInfo *segment)
{
	Ced__ArchiveSegment *entry = ced_entry_take(&reader->in, &ced__archive_segment__descriptor);

	*segment = (CedSegmentInfo){.size = entry->size,
								.checksum = entry->checksum,
								.nrows = entry->rows,
								.chunk_rows = entry->chunk_rows,
								.full = entry->is_full,
								.min_time = entry->min_time,
								.max_time = entry->max_time};
	if (entry->id.len != sizeof(pg_uuid_t) ||
		(entry->state == CED__ARCHIVE_SEGMENT__STATE__CACHED && !reader->of_cache) ||
		(entry->state == CED__ARCHIVE_SEGMENT__STATE__LIVE &&
		 (entry->size == 0 || entry->size > CED_MAX_SEGMENT_BYTES || entry->rows == 0 ||
		  entry->rows > CED_MAX_SEGMENT_ROWS || entry->chunk_rows == 0 ||
		  entry->chunk_rows % CED_PAGE_ROWS != 0 ||
		  entry->chunk_rows > CED_MAX_CHUNK_PAGES * CED_PAGE_ROWS ||
		  entry->min_time > entry->max_time || !read_attnums(reader, entry, segment) ||
		  !read_deletions(entry, segment))))
		ced_damaged(reader->in.name, "The entry of a segment makes no sense.");
	if (entry->state == CED__ARCHIVE_SEGMENT__STATE__LOOSE)
		*segment =
			(CedSegmentInfo){.size = entry->size, .max_time = PG_INT64_MIN, .ndeleted = CED_LOOSE};
	memcpy(&segment->id, entry->id.data, sizeof(pg_uuid_t));
	return entry;
}
