/*
 * admission.h
 *		Which roles may use this cloud, and how much of it.
 */
#ifndef CED_ADMISSION_H
#define CED_ADMISSION_H

#define CED_NOT_ADMITTED (-1)

/* The bytes that a role may cache; PG_INT64_MAX without a quota; or CED_NOT_ADMITTED. */
extern int64 ced_admission_quota(Oid role);

/* The connections that one scan of this session's edge may use. */
extern uint32 ced_admission_lanes(void);

#endif
