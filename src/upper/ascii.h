/*
 * ascii.h
 *		Faster twins of the functions that change or ignore the case of letters.
 */
#ifndef CED_ASCII_H
#define CED_ASCII_H

#include "fmgr.h"

/* Makes "function" its twin, if it has one that gives the same results under this collation. */
extern void ced_ascii_speed_up(FmgrInfo *function, Oid collation);

#endif
