/*
 * datadir.c
 *		Creates and removes segment files, here and through WAL.
 *
 * A file is written and synced before its first byte is logged, and logged
 * before its manifest row can commit.  A checkpoint or base backup that starts
 * at any point therefore has either the whole file or all of its records, and
 * a file whose row never commits is only litter for the sweep.
 */
#include "postgres.h"

#include <sys/stat.h>

#include <fcntl.h>
#include <unistd.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "miscadmin.h"
#include "storage/standby.h"
#include "utils/memutils.h"
#include "storage/fd.h"

#include "format/file.h"
#include "server/background.h"
#include "store/datadir.h"

/* Part of the stored format: WAL that carries this id must stay replayable. */
#define CED_RMGR_ID 203

#define XLOG_CED_WRITE 0x00
#define XLOG_CED_UNLINK 0x10
#define XLOG_CED_REMOVE_DATABASE 0x20
#define XLOG_CED_NOTE 0x30

/* Replay syncs after each record, so they should not be small. */
#define WRITE_RECORD_BYTES ((size_t) 2 * 1024 * 1024)

/* Followed by the bytes, in a write record. */
typedef struct FileRecord
{
	CedFileName name;
	uint32 offset;		   /* for a write; for a note, its table */
	TransactionId horizon; /* for an unlink */
} FileRecord;

char *
ced_datadir_directory(Oid database)
{
	return psprintf(CED_DIRECTORY "/%u", database);
}

char *
ced_datadir_path(const CedFileName *name)
{
	char id[CED_ID_CHARS];

	ced_id_format(&name->id, id);
	return psprintf(CED_DIRECTORY "/%u/%s." UINT64_FORMAT, name->database, id, name->xid);
}

List *
ced_datadir_list(Oid database)
{
	List *names = NIL;

	foreach_ptr(char, file, ced_file_list(ced_datadir_directory(database)))
	{
		CedFileName name = {.database = database};
		const char *rest = ced_id_parse(file, &name.id);
		char *end;

		if (rest == NULL || rest[0] != '.')
			continue;
		name.xid = strtou64(rest + 1, &end, 10);
		if (*end == '\0' && name.xid != 0)
			names = lappend(names, memcpy(palloc(sizeof(name)), &name, sizeof(name)));
	}
	return names;
}

/* Never truncates: replay may start in the middle of a file that is already whole. */
static void
write_and_sync(const char *path, const char *bytes, size_t length, uint32 offset, int (*sync)(int))
{
	int fd;

	ced_file_make_parents(path);
	fd = OpenTransientFile(path, O_WRONLY | O_CREAT | PG_BINARY);
	if (fd < 0)
		ced_file_error("create", path);
	ced_file_write(fd, path, bytes, length, offset);
	if (sync(fd) != 0)
		ced_file_error("fsync", path);
	if (CloseTransientFile(fd) != 0)
		ced_file_error("close", path);
}

/* Whoever created the directories may have failed to sync them, or not have got that far. */
static void
write_durably(const CedFileName *name, const char *bytes, size_t length, uint32 offset)
{
	static bool parents_are_synced = false;
	char *path = ced_datadir_path(name);

	write_and_sync(path, bytes, length, offset, pg_fsync);
	get_parent_directory(path);
	ced_directory_sync(path);
	if (!parents_are_synced)
	{
		ced_directory_sync(CED_DIRECTORY);
		ced_directory_sync(".");
		parents_are_synced = true;
	}
	pfree(path);
}

static XLogRecPtr
log_record(uint8 type, FileRecord *record, const char *bytes, size_t length)
{
	XLogBeginInsert();
	XLogRegisterData((char *) record, sizeof(FileRecord));
	if (length > 0)
		XLogRegisterData(unconstify(char *, bytes), (int) length);
	return XLogInsert(CED_RMGR_ID, type);
}

static void
report_link(int level, const char *path)
{
	ereport(level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("\"%s\" in the data directory is a symbolic link", path),
			errdetail("Base backups would lack the rows behind it, so no segment file is written "
					  "there."),
			errhint("Move the files into the data directory, or mount their disk in place of the "
					"link."));
}

/* Raises an error if the file, or a directory above it in the data directory, is a link. */
static void
refuse_links(const char *file)
{
	char path[MAXPGPATH];
	struct stat status;

	for (strlcpy(path, file, sizeof(path)); path[0] != '\0'; get_parent_directory(path))
		if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
			report_link(ERROR, path);
}

uint64
ced_datadir_create(const pg_uuid_t *id, const char *bytes, size_t length)
{
	FileRecord record = {.name = {.id = *id,
								  .xid = U64FromFullTransactionId(GetTopFullTransactionId()),
								  .database = MyDatabaseId}};
	char *path = ced_datadir_path(&record.name);
	bool is_new = access(path, F_OK) != 0;

	Assert(length > 0 && length <= CED_MAX_SEGMENT_BYTES);
	refuse_links(path);

	/* Only the sweep learns whether this transaction, and all its savepoints, kept the file. */
	ced_background_request_at_end(CED_TASK_SWEEP);
	PG_TRY();
	{
		write_durably(&record.name, bytes, length, 0);
	}
	PG_CATCH();
	{
		/* On a full disk, give the room back at once. */
		if (is_new)
			(void) unlink(path);
		PG_RE_THROW();
	}
	PG_END_TRY();

	for (; XLogIsNeeded() && record.offset < length; record.offset += WRITE_RECORD_BYTES)
		log_record(XLOG_CED_WRITE, &record, bytes + record.offset,
				   Min(length - record.offset, WRITE_RECORD_BYTES));
	return record.name.xid;
}

static void
unlink_file(const CedFileName *name)
{
	char *path = ced_datadir_path(name);

	if (unlink(path) != 0 && errno != ENOENT)
		ereport(WARNING, errcode_for_file_access(),
				errmsg("could not remove file \"%s\": %m", path));
	pfree(path);
}

void
ced_datadir_unlink(List *names, TransactionId horizon)
{
	XLogRecPtr end = InvalidXLogRecPtr;

	foreach_ptr(CedFileName, name, names)
	{
		FileRecord record = {.name = *name, .horizon = horizon};

		end = log_record(XLOG_CED_UNLINK, &record, NULL, 0);
	}

	/* An unlink cannot be undone, so the commit that allowed it must be on disk first. */
	if (names != NIL)
		XLogFlush(end);
	foreach_ptr(CedFileName, name, names)
		unlink_file(name);
}

static void
remove_directory(Oid database)
{
	char *path = ced_datadir_directory(database);

	if (access(path, F_OK) == 0)
		(void) rmtree(path, true); /* warns by itself */
}

void
ced_datadir_remove_database(Oid database)
{
	FileRecord record = {.name = {.database = database}};

	XLogFlush(log_record(XLOG_CED_REMOVE_DATABASE, &record, NULL, 0));
	remove_directory(database);
}

char *
ced_note_directory(Oid database)
{
	return psprintf(CED_LINKS_DIRECTORY "/%u/intents", database);
}

/* The file is written in place, since it lies in one sector. */
static void
write_note(const FileRecord *record, const char *bytes, size_t length)
{
	char *path = psprintf("%s/%u", ced_note_directory(record->name.database), record->offset);
	bool is_new = access(path, F_OK) != 0;

	write_and_sync(path, bytes, length, 0, pg_fdatasync);
	for (get_parent_directory(path); is_new && path[0] != '\0'; get_parent_directory(path))
		ced_directory_sync(path);
}

void
ced_note_write(Oid relid, const char *bytes, size_t length)
{
	FileRecord record = {.name = {.database = MyDatabaseId}, .offset = relid};

	XLogFlush(log_record(XLOG_CED_NOTE, &record, bytes, length));
	write_note(&record, bytes, length);
}

static void
redo_record(XLogReaderState *reader, const FileRecord *record)
{
	uint8 type = XLogRecGetInfo(reader) & ~XLR_INFO_MASK;

	if (type == XLOG_CED_WRITE)
	{
		write_durably(&record->name, XLogRecGetData(reader) + sizeof(FileRecord),
					  XLogRecGetDataLen(reader) - sizeof(FileRecord), record->offset);
		return;
	}

	/* Advances minRecoveryPoint, so that recovery cannot stop short of the removal. */
	XLogFlush(reader->EndRecPtr);
	if (type == XLOG_CED_REMOVE_DATABASE)
		remove_directory(record->name.database);
	else if (type == XLOG_CED_NOTE)
		write_note(record, XLogRecGetData(reader) + sizeof(FileRecord),
				   XLogRecGetDataLen(reader) - sizeof(FileRecord));
	else if (type == XLOG_CED_UNLINK)
	{
		TransactionId newest_removed = record->horizon;

		if (InHotStandby && TransactionIdIsNormal(newest_removed))
		{
			TransactionIdRetreat(newest_removed);
			ced_resolve_snapshot_conflict(newest_removed, record->name.database);
		}
		unlink_file(&record->name);
	}
	else
		elog(PANIC, "unknown ced_fdw WAL record type %u", type);
}

static void
redo(XLogReaderState *reader)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "ced redo", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	if (XLogRecGetDataLen(reader) < sizeof(FileRecord))
		elog(PANIC, "ced_fdw WAL record is too short");
	redo_record(reader, (const FileRecord *) XLogRecGetData(reader));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static void
describe(StringInfo out, XLogReaderState *reader)
{
	const FileRecord *record = (const FileRecord *) XLogRecGetData(reader);

	appendStringInfo(out, "%s offset %u horizon %u", ced_datadir_path(&record->name),
					 record->offset, record->horizon);
}

static const char *
identify(uint8 info)
{
	switch (info & ~XLR_INFO_MASK)
	{
		case XLOG_CED_WRITE:
			return "WRITE";
		case XLOG_CED_UNLINK:
			return "UNLINK";
		case XLOG_CED_REMOVE_DATABASE:
			return "REMOVE_DATABASE";
		case XLOG_CED_NOTE:
			return "NOTE";
		default:
			return NULL;
	}
}

void
ced_datadir_init(void)
{
	static RmgrData rmgr = {
		.rm_name = "ced_fdw", .rm_redo = redo, .rm_desc = describe, .rm_identify = identify};

	RegisterCustomRmgr(CED_RMGR_ID, &rmgr);
}

void
ced_symlinks_warn(const char *path)
{
	struct stat status;
	struct dirent *entry;
	DIR *directory;

	if (lstat(path, &status) != 0)
		return;
	if (S_ISLNK(status.st_mode))
		report_link(WARNING, path);
	if (!S_ISDIR(status.st_mode))
		return;
	directory = AllocateDir(path);
	while ((entry = ReadDirExtended(directory, path, LOG)) != NULL)
		if (entry->d_name[0] != '.' && entry->d_type != DT_REG)
		{
			char below[MAXPGPATH];

			snprintf(below, sizeof(below), "%s/%s", path, entry->d_name);
			ced_symlinks_warn(below);
		}
	FreeDir(directory);
}
