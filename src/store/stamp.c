/*
 * stamp.c
 *		A copy of the files has other inodes, and a promotion begins another timeline.
 *
 * An image of the whole disk has the same stamp.
 */
#include "postgres.h"

#include <sys/stat.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "common/hashfn.h"

#include "format/file.h"
#include "store/stamp.h"

uint32
ced_stamp(void)
{
	static uint32 stamp = 0;
	struct stat control;

	if (stamp != 0 || RecoveryInProgress())
		return stamp;
	if (stat(XLOG_CONTROL_FILE, &control) != 0)
		ced_file_error("stat", XLOG_CONTROL_FILE);
	stamp =
		hash_bytes((const unsigned char *) (uint64[]){GetSystemIdentifier(),
													  GetWALInsertionTimeLine(), control.st_ino},
				   3 * sizeof(uint64)) |
		1;
	return stamp;
}

void
ced_stamp_apply(pg_uuid_t *id)
{
	uint32 stamp = ced_stamp();

	memcpy(id->data + UUID_LEN - sizeof(stamp), &stamp, sizeof(stamp));
}

bool
ced_is_stamped(const pg_uuid_t *id)
{
	uint32 stamp = ced_stamp();

	return memcmp(id->data + UUID_LEN - sizeof(stamp), &stamp, sizeof(stamp)) == 0;
}
