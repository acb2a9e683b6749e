add_subdirectory(Target)
