/*
 * transfer.c
 *		Receives segments in pieces, and sends them back the same way.
 *
 * An upload's only state is the length of its partial file, so it resumes after
 * any cut.  Nothing is synced: a segment gets its name once it has been read and
 * found whole, and what a crash damages after that becomes a miss.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cloud/evict.h"
#include "cloud/requests.h"
#include "format/damage.h"

#define NAME "the uploaded segment"

/* -1 if there is no such file. */
static off_t
file_size(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? status.st_size : -1;
}

/* Returns false if the file has been evicted. */
static bool
write_piece(const char *path, const void *bytes, size_t length, off_t offset)
{
	int fd = OpenTransientFile(path, O_WRONLY | PG_BINARY);

	if (fd < 0 && errno == ENOENT)
		return false;
	if (fd < 0)
		ced_file_error("open", path);
	ced_file_write(fd, path, bytes, length, offset);
	if (CloseTransientFile(fd) != 0)
		ced_file_error("close", path);
	return true;
}

static bool
reserve(CedRequest *request)
{
	const Ced__Upload *upload = request->message->upload;
	const Ced__TableRef *table = request->message->table;
	CedTallied newcomer = {.used_at = ced_cache_now() - upload->idle_seconds,
						   .table = {table->cluster, table->database, table->relation},
						   .size = upload->segment->size};
	const char *problem;

	memcpy(&newcomer.id, upload->segment->id.data, UUID_LEN);
	problem = ced_evict_for(&newcomer, upload->urgent);
	if (problem != NULL)
		ced_refuse(request, problem);
	else
		ced_cache_register(request->directory, table->path);
	return problem == NULL;
}

static void
complete(CedRequest *request, const char *partial, const char *path)
{
	const Ced__Upload *upload = request->message->upload;
	CedSource *source = ced_file_open(partial, NAME, upload->segment->size);
	const char *damage = source != NULL
							 ? ced_find_segment_damage(source, upload->segment->checksum, -1)
							 : NAME " was evicted";
	struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};

	if (damage != NULL)
	{
		ced_cache_remove(partial);
		ced_decline(request, CED__REPLY__STATUS__DAMAGED, damage);
		return;
	}

	/* Arriving is no use: the segment is as warm as it was on the edge. */
	clock_gettime(CLOCK_REALTIME, &times[1]);
	times[1].tv_sec -= Min(upload->idle_seconds, times[1].tv_sec);
	(void) utimensat(AT_FDCWD, partial, times, 0);
	ced_cache_remove(path); /* a copy of another size */
	if (rename(partial, path) != 0)
		ced_file_error("rename", partial);
}

/* Returns the partial file's new length, or -1. */
static off_t
add_piece(CedRequest *request, const char *partial, off_t received)
{
	const Ced__Upload *upload = request->message->upload;
	size_t length = upload->raw_length > 0 ? upload->raw_length : upload->data.len;
	const void *bytes = upload->data.data;

	if (length == 0 || upload->offset != received)
		return received;
	if (length > CED_MAX_PIECE_BYTES || received + length > upload->segment->size ||
		(upload->raw_length > 0 && (bytes = ced_message_expand(upload->data, length)) == NULL))
	{
		ced_refuse(request, "a piece of the segment is malformed or too large");
		return -1;
	}
	if (!ced_evict_disk_has_room())
	{
		ced_cache_remove(partial);
		ced_refuse(request, CED_DISK_IS_FULL);
		return -1;
	}
	return write_piece(partial, bytes, length, received) ? received + (off_t) length : 0;
}

static void
receive(CedRequest *request, const char *path)
{
	const Ced__SegmentRef *segment = request->message->upload->segment;
	const char *partial = ced_cache_partial_path(request->directory, segment);
	off_t received = file_size(partial);

	if (received < 0 && !reserve(request))
		return;
	received = add_piece(request, partial, Max(received, 0));
	request->reply->received = (uint32) Max(received, 0);
	if (received == segment->size)
		complete(request, partial, path);
}

void
ced_serve_upload(CedRequest *request)
{
	const Ced__SegmentRef *segment = request->message->upload->segment;
	const char *path;

	if (!ced_segment_ref_is_valid(segment))
	{
		ced_refuse(request, "the segment has an impossible id or size");
		return;
	}
	path = ced_cache_segment_path(request->directory, segment->id.data);
	request->reply->received = segment->size;
	ced_cache_lock_file(path);
	if (file_size(path) != segment->size)
		receive(request, path);
	ced_cache_unlock_file(path);
}

void
ced_serve_download(CedRequest *request)
{
	const Ced__Download *download = request->message->download;
	const Ced__SegmentRef *segment = download->segment;
	CedSource *source = NULL;
	uint32 length;
	char *path;

	if (!ced_segment_ref_is_valid(segment) || download->offset >= segment->size)
	{
		ced_refuse(request, "the segment has an impossible id or size");
		return;
	}
	path = ced_cache_segment_path(request->directory, segment->id.data);
	if (file_size(path) == segment->size)
		source = ced_file_open(path, "the cached segment", segment->size);
	if (source == NULL)
	{
		ced_decline(request, CED__REPLY__STATUS__MISS, "the cloud has no copy of the segment");
		return;
	}
	length = Min(segment->size - download->offset, CED_MAX_PIECE_BYTES);
	request->reply->data = ced_binary(palloc(length), length);
	source->read(source, download->offset, length, (char *) request->reply->data.data);
}
