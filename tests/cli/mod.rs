//! The commands, projects and their YAML.
