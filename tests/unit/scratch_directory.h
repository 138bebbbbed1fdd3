// cmocka's set-up and tear-down for tests that make files: they run in an empty directory.
#pragma once

int enter_scratch_directory(void **state);
int leave_scratch_directory(void **state);
