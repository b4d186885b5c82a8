/*
 * conflict.h
 *		Lets the target of ON CONFLICT name a table's key.
 */
#ifndef CED_CONFLICT_H
#define CED_CONFLICT_H

extern void ced_conflict_init(void);

#endif
