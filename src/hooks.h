/*
 * hooks.h
 *		Where PostgreSQL calls ced_fdw other than as a wrapper.
 */
#ifndef CED_HOOKS_H
#define CED_HOOKS_H

extern void ced_hooks_init(void);

#endif
