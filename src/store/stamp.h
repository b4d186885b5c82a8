/*
 * stamp.h
 *		Tells this data directory from its backups and standbys.
 *
 * The id of a segment ends with the stamp if its rows were first written here.  Others
 * came with a copy or a dump, and may have been changed since on the original.
 */
#ifndef CED_STAMP_H
#define CED_STAMP_H

#include "utils/uuid.h"

/* 0 during recovery. */
extern uint32 ced_stamp(void);

extern void ced_stamp_apply(pg_uuid_t *id);
extern bool ced_is_stamped(const pg_uuid_t *id);

#endif
