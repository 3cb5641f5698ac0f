//! Cases that need Linux, its shells or real tools.
