"""/crons"""
